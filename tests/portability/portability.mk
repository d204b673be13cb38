# The slow checks on other systems. docs/testing.md lists them; neither `make test` nor CI runs
# them. Each takes PYTEST_ARGS.

PORTS := $(abspath $(PLAIN_BUILD))/portability
DEBIANS := bullseye bookworm trixie
SOURCE_RUNS := $(DEBIANS:%=source-test/%)
STATIC_RUNS := $(DEBIANS:%=static-test/%)
PORTABILITY_RUNS := static-test $(STATIC_RUNS) $(SOURCE_RUNS) old-libraries-test delivery-test
# All but tests/project, which is about the makefiles.
PRODUCT_TESTS = $(if $(filter tests/%,$(PYTEST_ARGS)),,$(addprefix tests/,fs kdb run share preload))

.PHONY: portability-test $(PORTABILITY_RUNS)

# One at a time, and to the end: each uses every core, and a failure should hide no other.
portability-test:
	@$(PACKAGES_SH) install build demo test release wheel roots
	@failed=; for run in $(PORTABILITY_RUNS); do echo "== make $$run"; \
		$(MAKE) $$run || failed="$$failed $$run"; done; \
		[ -z "$$failed" ] || { echo "FAILED:$$failed" >&2; exit 1; }

CONDA_old := --no-deps sysroot_linux-64=2.28 kernel-headers_linux-64=4.18 sqlite=3.26
CONDA_oldest := sysroot_linux-64=2.17
CONDA_uv := uv
# The tests' own tools that Debian 11 lacks.
CONDA_tools := python=3.11 pytest=7 pytest-xdist zstandard clang=19 clang-tools=19 lld=19 \
	llvm-tools=19 bubblewrap
NOT_IN_bullseye := python3-zstandard clang-19 clang-tools-19 lld-19 llvm-19 libclang-rt-19-dev

.PRECIOUS: $(PORTS)/%/conda-meta/history $(PORTS)/%.ready
$(PORTS)/%/conda-meta/history:
	@command -v micromamba >/dev/null || { echo "This test needs micromamba, with which it" \
		"fetches these from conda-forge: $(CONDA_$*)" >&2; exit 1; }
	@echo "Installing from conda-forge in $(PORTS)/$*: $(filter-out --%,$(CONDA_$*))"
	@micromamba create -q -y -p $(PORTS)/$* --override-channels -c conda-forge $(CONDA_$*)
conda = $(PORTS)/$(1)/conda-meta/history

# A static program ignores LD_PRELOAD, with which some tests fake a network filesystem.
STATIC_PYTEST = -m pytest -c tests/pytest.ini -n $(PYTEST_WORKERS) -m 'not preloads' \
	$(PRODUCT_TESTS) $(PYTEST_ARGS)

static-test: unpacked kernels check-fuse $(FUSE2)
	$(RELEASED_ENV) $(PYTHON) $(STATIC_PYTEST)

# The stem is the suite. conda's programs must keep their paths.
TOOLS := $(PORTS)/tools
ROOT_PYTHON = $(if $(NOT_IN_$*),$(TOOLS)/bin/python,$(PYTHON))
IN_ROOT = tests/portability/root.sh enter $(PORTS)/$* $(abspath $(KERNELS)):/build/kernels \
	$(if $(NOT_IN_$*),$(TOOLS):$(TOOLS))
LEFT_OUT = $(addprefix --deselect=,$(shell sed -n '/::/p' tests/portability/$*.txt 2>/dev/null))
ROOT_MAKE = make -s --jobs=$$(nproc) BUILD=/build PYTHON=$(ROOT_PYTHON) CFLAGS='-O2 -g -Werror'

$(PORTS)/bullseye.ready: | $(call conda,tools)
$(PORTS)/%.ready: | kernels
	@mkdir -p $(@D) && tests/portability/root.sh make $(PORTS)/$* $*
	@$(IN_ROOT) -- env KDBFS_WITHOUT='$(NOT_IN_$*)' $(PACKAGES_SH) install build demo test \
		>>$(PORTS)/$*.log
	@$(if $(NOT_IN_$*),for name in clang clang-offload-bundler ld.lld llvm-mc llvm-objcopy \
		llvm-objdump llvm-readelf llvm-strip; \
		do $(IN_ROOT) -- ln -s $(TOOLS)/bin/$$name /usr/bin/$$name-19 || exit; done; \
		$(IN_ROOT) -- ln -sf $(TOOLS)/bin/bwrap /usr/bin)
	@touch $@

$(SOURCE_RUNS): source-test/%: $(PORTS)/%.ready check-fuse
	$(IN_ROOT) -- $(ROOT_MAKE) unit-test >$(PORTS)/$*-unit.log
	$(IN_ROOT) -- $(ROOT_MAKE) mount-test PYTEST_ARGS='$(PRODUCT_TESTS) $(LEFT_OUT) $(PYTEST_ARGS)'

# As an ordinary user. The stand-ins for MIOpen are that system's own.
$(STATIC_RUNS): static-test/%: $(PORTS)/%.ready unpacked check-fuse $(FUSE2)
	$(IN_ROOT) -- sh -ec "$(ROOT_MAKE) standins && ln -sfn build/standin /standin"
	$(IN_ROOT) $(abspath $(UNPACKED)):/static -- runuser -u tester -- env $(RUN_ENV) \
		KDBFS_BUILD=/static KDBFS_KERNELS=/build/kernels $(ROOT_PYTHON) $(STATIC_PYTEST) $(LEFT_OUT)

# glibc 2.28's headers and libraries, as in RHEL 8, and its SQLite. The others are this machine's,
# and need a newer glibc, so the programs are tested on this one.
OLD := $(PORTS)/old
OLD_SYSROOT := $(OLD)/x86_64-conda-linux-gnu/sysroot
OLD_MAKE = $(MAKE) -s --jobs=$$(nproc) BUILD=$(PORTS)/old-build CFLAGS='-O2 -g -Werror'
OLD_LDFLAGS := --sysroot=$(OLD_SYSROOT) -B$(OLD_SYSROOT)/usr/lib64 -L$(OLD_SYSROOT)/usr/lib64 \
	-L$(OLD)/lib -Wl,-rpath,$(OLD)/lib,--allow-shlib-undefined
old-libraries-test: $(call conda,old)
	$(OLD_MAKE) all \
		CPPFLAGS='--sysroot=$(OLD_SYSROOT) -isystem $(OLD)/include -idirafter /usr/include' \
		LDFLAGS='$(OLD_LDFLAGS)'
	ldd $(PORTS)/old-build/kdbfs | grep $(OLD)/lib/libsqlite3
	! objdump -p $(PORTS)/old-build/kdb $(PORTS)/old-build/kdbfs | grep -E 'GLIBC_2\.(29|[3-9][0-9])'
	$(OLD_MAKE) mount-test PYTEST_ARGS='-m "not new_sqlite" $(PRODUCT_TESTS) $(PYTEST_ARGS)'

delivery-test: unpacked kernels check-fuse $(call conda,oldest) $(call conda,uv)
	$(RELEASED_ENV) KDBFS_CONDA=$(PORTS) $(PYTHON) -m pytest -c tests/pytest.ini \
		tests/portability $(PYTEST_ARGS)
