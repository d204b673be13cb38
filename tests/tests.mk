# Unit tests and mount tests.

PYTEST_WORKERS ?= 3
PYTEST_ARGS ?=

# Each test_*.c is one program; the other files beside them are linked into all of them.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)) \
	fs/mount/options.c tools/kdb/code/edit_script.c)

$(UNIT_TESTS): %: %.o $(UNIT_SUPPORT) $(BUILD)/libcore.a
	$(LINK) -lcmocka

include tests/unit/faults/faults.mk

# `make unit-test` runs them all; `make run-test_NAME` runs one.
UNIT_RUNS := $(patsubst $(BUILD)/tests/unit/%,run-%,$(UNIT_TESTS))
.PHONY: $(UNIT_RUNS) unit-test mount-test test stress

$(UNIT_RUNS): run-%: $(BUILD)/tests/unit/% kernels
	$(RUN_ENV) $<

unit-test: $(UNIT_RUNS)

# PYTEST_ARGS may name files or tests under tests/; otherwise all of MOUNT_TESTS run.
MOUNT_TESTS := --ignore=tests/project/package $(addprefix tests/,fs kdb run share preload project)
mount-test: all kernels check-fuse
	$(RUN_ENV) $(PYTHON) -m pytest -c tests/pytest.ini -n $(PYTEST_WORKERS) \
		$(if $(filter tests/%,$(PYTEST_ARGS)),,$(MOUNT_TESTS)) $(PYTEST_ARGS)

# A second make does the work, because the first has read pkg-config before the packages came.
test:
	@$(PACKAGES_SH) install build demo test
	@$(MAKE) unit-test
	@$(MAKE) mount-test
	@$(MAKE) fuzz-quick

# The long forms of the seeded tests.
stress:
	@$(PACKAGES_SH) install build demo test
	@KDBFS_STRESS=1 $(MAKE) run-test_faults
	@KDBFS_STRESS=1 $(MAKE) mount-test PYTEST_ARGS="-m stress -rP $(PYTEST_ARGS)"

include tests/bench/bench.mk
include tests/fuzz/fuzz.mk
include tests/cluster/cluster.mk
include tests/project/last_release.mk
include tests/miopen/miopen.mk
