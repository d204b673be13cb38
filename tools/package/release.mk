# The static programs, as a tarball and a wheel. docs/development.md describes them.

RELEASE := $(PLAIN_BUILD)/release
STATIC := $(PLAIN_BUILD)/static
# The user's own flags are left out, so that one commit always gives the same bytes.
STATIC_FLAGS := CPPFLAGS=-D_FORTIFY_SOURCE=2 LDFLAGS='-s -Wl,-z,relro,-z,now' \
	CFLAGS='-O2 -fPIE -fstack-protector-strong -ffunction-sections -fdata-sections'

.PHONY: release release-sources

# All of our code for a program, as relink.sh takes it.
$(BUILD)/kdb.o: $(KDB_OBJECTS) $(BUILD)/libcore.a
$(BUILD)/kdbfs.o: $(MOUNT) $(BUILD)/libcore.a
$(BUILD)/kdb.o $(BUILD)/kdbfs.o:
	$(call step,LINK,$@)$(CC) -r -nostdlib -o $@ $^

release:
	@command -v dpkg-query >/dev/null || { echo "make release takes its libraries and their" \
		"notices from Debian's packages. Run it on Debian, or in a container of it." >&2; exit 1; }
	@$(PACKAGES_SH) install build release
	@$(RM) -r $(STATIC)/root
	@$(MAKE) -s install $(STATIC)/kdb.o $(STATIC)/kdbfs.o BUILD=$(STATIC) SANITIZE= $(STATIC_FLAGS) \
		DESTDIR=$(abspath $(STATIC))/root PREFIX=
	@CC='$(CC)' $(DATED) $(PYTHON) -B tools/package/release.py $(VERSION) $(STATIC) $(RELEASE)

release-sources: release
	tools/package/sources.sh $(RELEASE)/sources $$(cat $(STATIC)/lgpl-sources)
