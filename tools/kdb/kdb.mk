# The kdb command. Its own headers are included as "kdb/folder/name.h".

KDBFS_CFLAGS += -iquote tools
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
ZSH_COMPLETIONDIR ?= $(PREFIX)/share/zsh/site-functions
KDB_OBJECTS := $(call objects,$(call sources,tools/kdb))

.PHONY: install-kdb uninstall-kdb

all: $(BUILD)/kdb
install: install-kdb
uninstall: uninstall-kdb

$(BUILD)/kdb: $(KDB_OBJECTS) $(BUILD)/libcore.a
	$(LINK)

install-kdb: $(BUILD)/kdb
	install -D -m 755 $< "$(DESTDIR)$(BINDIR)/kdb"
	install -D -m 644 -t "$(DESTDIR)$(MANDIR)/man1" docs/kdb.1 docs/kdb-run.1
	install -D -m 644 tools/kdb/kdb.bash "$(DESTDIR)$(COMPLETIONDIR)/kdb"
	install -D -m 644 tools/kdb/kdb.zsh "$(DESTDIR)$(ZSH_COMPLETIONDIR)/_kdb"

uninstall-kdb:
	$(RM) "$(DESTDIR)$(BINDIR)/kdb" $(foreach page,kdb kdb-run,"$(DESTDIR)$(MANDIR)/man1/$(page).1") \
		"$(DESTDIR)$(COMPLETIONDIR)/kdb" "$(DESTDIR)$(ZSH_COMPLETIONDIR)/_kdb"
