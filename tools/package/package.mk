# The Debian package and the source tarball. docs/install.md describes them.

VERSION := $(shell sed -n 's/.*KDBFS_VERSION "\(.*\)"/\1/p' fs/base/version.h)
TARBALL := $(BUILD)/kdbfs-$(VERSION).tar.gz
DEB_WORK := $(abspath $(BUILD))/deb
# Objects that were built with other options are never reused.
DEB_OBJECTS := $(DEB_WORK)/objects$(if $(filter noopt,$(DEB_BUILD_OPTIONS)),-noopt)

# The date of the last commit. The files of a source tarball bear it too.
DATED = SOURCE_DATE_EPOCH=$${SOURCE_DATE_EPOCH:-$$(test -e .git && git log -1 --format=%ct || \
	stat -c %Y fs/base/version.h)}

deb_flags = $(1)="$$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --get $(1))"

.PHONY: deb dist package-test run-package-test

deb:
	@$(PACKAGES_SH) install build deb
	@$(RM) -r $(DEB_WORK)/debian
	@umask 022 && $(MAKE) install BUILD=$(DEB_OBJECTS) SANITIZE= \
		DESTDIR=$(DEB_WORK)/debian/tmp PREFIX=/usr ZSH_COMPLETIONDIR=/usr/share/zsh/vendor-completions \
		$(foreach name,CPPFLAGS CFLAGS LDFLAGS,$(call deb_flags,$(name)))
	@$(DATED) tools/package/deb.sh $(VERSION) $(DEB_WORK) $(abspath $(BUILD))

# git dates every file by the commit, so one commit always gives the same bytes.
dist:
	@test -e .git || { echo "make dist packs the last commit, and needs a git checkout." >&2; exit 1; }
	@git diff --quiet HEAD || echo "Uncommitted changes are left out of the tarball." >&2
	$(call step,TAR,$(TARBALL))git -c tar.umask=022 -c core.autocrlf=false \
		-c tar.tar.gz.command='gzip -9n' archive --prefix=kdbfs-$(VERSION)/ -o $(TARBALL) HEAD

# A second make does the work, because the first has read pkg-config before the packages came.
package-test:
	@$(PACKAGES_SH) install build demo test deb package
	@$(MAKE) run-package-test

run-package-test: kernels check-fuse $(foreach kind,stock embedded-5.4-oldabi, \
		$(addprefix $(BUILD)/standin/$(kind)/,lib/libMIOpen.so bin/client))
	$(RUN_ENV) PYTHONPATH=tests/support $(PYTHON) -m pytest -c tests/pytest.ini \
		tests/project/package $(PYTEST_ARGS)
