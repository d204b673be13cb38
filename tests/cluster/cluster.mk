# The shared cache on SeaweedFS. docs/cluster.md describes it. `make test` does not run it.

SEAWEEDFS := $(abspath $(BUILD))/seaweedfs
SEAWEEDFS_VERSION ?= 4.18
WEED := $(or $(shell command -v weed),$(SEAWEEDFS)/bin/weed)

.PHONY: cluster-test run-cluster-test

# A second make does the work, because the first has read pkg-config before the packages came.
cluster-test:
	@$(PACKAGES_SH) install build demo test cluster
	@$(MAKE) run-cluster-test

run-cluster-test: $(WEED) all kernels check-fuse \
		$(foreach kind,stock embedded-5.4-oldabi,$(addprefix $(BUILD)/standin/$(kind)/, \
		lib/libMIOpen.so bin/client))
	@echo "Using SeaweedFS at $(WEED)"
	$(RUN_ENV) KDBFS_WEED=$(WEED) PYTHONPATH=tests/support tests/cluster/isolate.sh \
		$(PYTHON) -m pytest -c tests/cluster/pytest.ini \
		$(if $(filter tests/%,$(PYTEST_ARGS)),,tests/cluster) $(PYTEST_ARGS)

$(SEAWEEDFS)/bin/weed:
	@command -v micromamba >/dev/null || { echo "The cluster test needs SeaweedFS. Put its" \
		"'weed' on PATH, or install micromamba, which will fetch it from conda-forge." >&2; exit 1; }
	@echo "Installing SeaweedFS $(SEAWEEDFS_VERSION) from conda-forge in $(SEAWEEDFS)"
	@micromamba create -q -y -p $(SEAWEEDFS) --override-channels -c conda-forge \
		seaweedfs=$(SEAWEEDFS_VERSION)
