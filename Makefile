# `make help` lists the targets and variables.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/kdbfs
# With sanitizers, -O2 takes three times as long to compile.
CFLAGS ?= $(if $(SANITIZE),-Og -g1,-O2 -g)
# Debian's own interpreter: the one that sees the python3-* packages.
PYTHON ?= /usr/bin/python3

comma := ,
BUILD ?= build
ifdef SANITIZE
# Sanitized objects never mix with plain ones. A recursive make inherits the final BUILD.
SANITIZE_DIR := sanitize-$(subst $(comma),-,$(SANITIZE))
override BUILD := $(patsubst %/$(SANITIZE_DIR),%,$(BUILD))/$(SANITIZE_DIR)
SANITIZE_FLAGS := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif
# For what is never sanitized, so that all runs share one copy.
PLAIN_BUILD := $(patsubst %/$(SANITIZE_DIR),%,$(BUILD))

LIBRARIES_SH := tools/scripts/libraries.sh
MODULES := $(shell $(LIBRARIES_SH) modules)
WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wvla -Wundef -Wwrite-strings
# -iquote keeps base/md5.h and its like from hiding a library's header.
KDBFS_CFLAGS := -std=c17 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DFUSE_USE_VERSION=35 -pthread \
	-iquote fs $(WARNINGS) $(SANITIZE_FLAGS) \
	$(patsubst -I%,-isystem %,$(filter -I%,$(shell pkg-config --cflags $(MODULES) 2>/dev/null)))
LIBS := -Wl,--as-needed $(shell pkg-config --libs $(MODULES) 2>/dev/null) -lbz2 -pthread

PACKAGES_SH := tools/scripts/packages.sh
RUN_ENV = KDBFS_BUILD=$(abspath $(BUILD)) KDBFS_KERNELS=$(abspath $(KERNELS)) \
	KDBFS_SANITIZE=$(SANITIZE) KDBFS_CHECK_LOCKS=1 PYTHONDONTWRITEBYTECODE=1

# $(call step,VERB,FILE) starts a recipe that makes FILE. V=1 shows the whole command.
step = $(if $(V),,@printf '  %-7s%s\n' $(1) $(2) && )mkdir -p $(dir $(2)) &&$(space)
space := $(subst ,, )
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
LINK = $(call step,LINK,$@)$(CC) $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# $(call sources,DIRECTORY) gives the C files in it and in its subfolders.
sources = $(sort $(wildcard $(1)/*.c $(1)/*/*.c))

CORE := $(call objects,$(filter-out fs/mount/%,$(call sources,fs/*)))
MOUNT := $(call objects,$(call sources,fs/mount))
PRODUCT_OBJECTS := $(call objects,$(call sources,fs/*) $(call sources,tools/*))
OBJECTS := $(PRODUCT_OBJECTS) $(call objects,$(wildcard tests/*/*.c))

MAKEFLAGS += --no-print-directory --no-builtin-rules
.DELETE_ON_ERROR:
.PHONY: all objects check-libraries check-fuse deps demo run-demo install uninstall clean help

all: $(BUILD)/kdbfs

objects: $(OBJECTS)

$(BUILD)/%.o: %.c | check-libraries
	$(call step,CC,$@)$(CC) $(KDBFS_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libcore.a: $(CORE)
	$(call step,AR,$@)$(RM) $@ && $(AR) qcsD $@ $^

$(BUILD)/kdbfs: $(MOUNT) $(BUILD)/libcore.a
	$(LINK)

check-libraries:
	@CC='$(CC)' CXX='$(CXX)' $(LIBRARIES_SH) check $(CPPFLAGS)

check-fuse:
	@test -c /dev/fuse || { echo "There is no /dev/fuse. Run 'modprobe fuse', or start the" \
		"container with --device /dev/fuse --cap-add SYS_ADMIN." >&2; exit 1; }

deps:
	@$(PACKAGES_SH) install build

# A second make does the work, because the first has read pkg-config before the packages came.
demo:
	@$(PACKAGES_SH) install build demo
	@$(MAKE) run-demo

# KDB travels in the environment, unexpanded, so that any file name arrives whole.
unexport KDB
run-demo: export KDBFS_DEMO_STORE := $(value KDB)
run-demo: all kernels check-fuse
	@$(RUN_ENV) PYTHONPATH=tests/support $(PYTHON) tools/scripts/demo.py \
		$${KDBFS_DEMO_STORE:+-- "$$KDBFS_DEMO_STORE"}

install: all
	install -D -m 755 $(BUILD)/kdbfs "$(DESTDIR)$(BINDIR)/kdbfs"
	install -D -m 644 docs/kdbfs.8 "$(DESTDIR)$(MANDIR)/man8/kdbfs.8"
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" README.md LICENSE
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/docs" docs/*.md docs/*.svg docs/*.[18]
	@case "$(BINDIR)" in /usr/local/bin | /usr/bin | /bin) ;; *) \
		echo "mount(8) does not search $(BINDIR): use 'mount -t fuse.$(BINDIR)/kdbfs'.";; esac

uninstall:
	$(RM) "$(DESTDIR)$(BINDIR)/kdbfs" "$(DESTDIR)$(MANDIR)/man8/kdbfs.8"
	$(RM) $(foreach name,README.md LICENSE $(wildcard docs/*),"$(DESTDIR)$(DOCDIR)/$(name)")
	@rmdir "$(DESTDIR)$(DOCDIR)/docs" "$(DESTDIR)$(DOCDIR)" 2>/dev/null || true

clean:
	$(RM) -r $(BUILD)

define HELP
make              build $(BUILD)/kdbfs; installs nothing
make deps         install the Debian packages that the build needs
make install      install under PREFIX ($(PREFIX)) and DESTDIR; also: uninstall
make release      the static programs as a tarball and a wheel, in $(RELEASE)
make release-sources fetch the source of their LGPL libraries too, for passing them on
make deb          build the Debian package in $(BUILD)
make dist         pack the last commit as $(TARBALL)
make demo         mount, read and write a sample store, or yours with KDB=file
make test         install what the tests need, then run unit-test and mount-test
make unit-test    the cmocka programs; run-test_NAME runs one
make mount-test   pytest on real mounts; takes PYTEST_ARGS and PYTEST_WORKERS
make compat-test build the last release from git history, and compare its data and answers
make release-test install the tarball and the wheel, and use them on other people's kinds of host
make portability-test the mount tests on the static programs, in Debian 11 to 13, and on old libraries
make miopen-test  every route on Debian unstable's libMIOpen, which it unpacks under $(BUILD)
make package-test install the package and a clone in a sandbox, and use each
make cluster-test the shared cache on SeaweedFS and under Slurm, which it fetches, starts and stops
make stress       the long forms of the seeded tests: crashes, damage, MIOpen beside the mount
make fuzz         libFuzzer on each parser, for FUZZ_SECONDS each
make standins     compile the stand-ins for MIOpen that the tests use
make kernels      compile the sample kernels into $(KERNELS)
make bench        compare with ext4, squashfuse and MIOpen's own way; takes KDB and BENCH_ARGS
make bench-warm-up the real library's warm-up on a fresh node; part of a whole `make bench`
make bench-starts a warm job of that library, bare and under kdb run; part of it too
make bench-libraries listing a library, beside objcopy and LLVM's bundler; part of it too
make bench-saves  a save and the next load, with few keys and with a million
make bench-nodes  calls on a shared directory from 1,000 nodes, beside the last release
make bench-merge  time and memory of merging find and tuning records
make bench-scale  mount time and memory on large stores; takes BENCH_ARGS
make bench-loads  MIOpen's loads through .miopen/db and the preloaded library
make bench-release the same work beside the last release; takes BENCH_ARGS
make bench-docs   run every benchmark, and write the figures into the manual
make lint         every linter; `make format` rewrites the C sources
make clean        delete $(BUILD)

BUILD=dir moves every output. SANITIZE=address,undefined or SANITIZE=thread builds and tests in
a subdirectory of it. V=1 shows whole commands.
endef

help:
	@:$(info $(HELP))

include tools/kdb/kdb.mk
include tests/fixtures/kernels/kernels.mk tests/tests.mk tools/scripts/lint.mk
include tools/preload/preload.mk
include tests/support/standin/standin.mk
include tools/package/package.mk tools/package/release.mk
include tests/release/release.mk tests/portability/portability.mk
-include $(OBJECTS:.o=.d)
