# The kdb command. Its own headers are included as "kdb/name.h".

KDBFS_CFLAGS += -iquote tools

.PHONY: install-kdb uninstall-kdb

all: $(BUILD)/kdb
install: install-kdb
uninstall: uninstall-kdb

$(BUILD)/kdb: $(call objects,$(wildcard tools/kdb/*.c)) $(BUILD)/libcore.a
	$(LINK)

install-kdb: $(BUILD)/kdb
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/kdb"

uninstall-kdb:
	$(RM) "$(DESTDIR)$(BINDIR)/kdb"
