# The shared cache on SeaweedFS, and the manual's script under Slurm. docs/testing.md describes
# both. `make test` runs neither.

SEAWEEDFS := $(abspath $(BUILD))/seaweedfs
SEAWEEDFS_VERSION ?= 4.18
WEED := $(or $(shell command -v weed),$(SEAWEEDFS)/bin/weed)
SLURM := $(abspath $(BUILD))/slurm

# PYTEST_ARGS may name files or tests under tests/cluster; otherwise all run.
CLUSTER_TESTS := $(or $(filter tests/%,$(PYTEST_ARGS)),$(wildcard tests/cluster/test_*.py))
SLURM_TESTS := $(filter tests/cluster/test_slurm.py%,$(CLUSTER_TESTS))
SEAWEEDFS_TESTS := $(filter-out $(SLURM_TESTS),$(CLUSTER_TESTS))
CLUSTER_PYTEST = $(RUN_ENV) PYTHONPATH=tests/support tests/cluster/isolate.sh \
	$(PYTHON) -m pytest -c tests/cluster/pytest.ini $(filter-out tests/%,$(PYTEST_ARGS))
standin_prefix = $(addprefix $(BUILD)/standin/$(1)/,lib/libMIOpen.so bin/client)

.PHONY: cluster-test run-cluster-test run-seaweedfs-test run-slurm-test

# A second make does the work, because the first has read pkg-config before the packages came.
cluster-test:
	@$(PACKAGES_SH) install build demo test cluster
	@$(MAKE) run-cluster-test

run-cluster-test: $(if $(SEAWEEDFS_TESTS),run-seaweedfs-test) $(if $(SLURM_TESTS),run-slurm-test)

run-seaweedfs-test: $(WEED) all kernels check-fuse $(call standin_prefix,stock) \
		$(call standin_prefix,embedded-5.4-oldabi)
	@echo "Using SeaweedFS at $(WEED)"
	KDBFS_WEED=$(WEED) $(CLUSTER_PYTEST) $(SEAWEEDFS_TESTS)

# slurmd starts jobs as another user, so it needs the real root. The tests mostly wait, side by side.
run-slurm-test: $(SLURM) all kernels $(call standin_prefix,stock)
	$(if $(filter 0,$(shell id -u)),,sudo) env KDBFS_SLURM=$(SLURM) $(CLUSTER_PYTEST) \
		-n 5 $(SLURM_TESTS)

$(SLURM):
	@tests/cluster/unpack_slurm.sh $@

$(SEAWEEDFS)/bin/weed:
	@command -v micromamba >/dev/null || { echo "The cluster test needs SeaweedFS. Put its" \
		"'weed' on PATH, or install micromamba, which will fetch it from conda-forge." >&2; exit 1; }
	@echo "Installing SeaweedFS $(SEAWEEDFS_VERSION) from conda-forge in $(SEAWEEDFS)"
	@micromamba create -q -y -p $(SEAWEEDFS) --override-channels -c conda-forge \
		seaweedfs=$(SEAWEEDFS_VERSION)
