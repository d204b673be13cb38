# The last release, built from git history, for test_release.py and for the benchmarks.

RELEASE_COMMIT := 3b3e6f732ff23b45de035371fe953871086bb399
RELEASE := $(PLAIN_BUILD)/release
# Has kdbfs, kdb and libkdbfs-preload.so once the target `release` is made.
RELEASE_BUILD := $(RELEASE)/build
RELEASE_STAMP := $(RELEASE)/built-$(RELEASE_COMMIT)
RELEASE_TEST := tests/project/test_release.py

.PHONY: release release-test
release: $(RELEASE_STAMP)

$(RELEASE_STAMP):
	@git cat-file -e $(RELEASE_COMMIT) 2>/dev/null || { \
		echo "The release is built from commit $(RELEASE_COMMIT), which is not here."; \
		echo "Use a git clone, and run 'git fetch --unshallow' if it is shallow."; exit 1; } >&2
	@$(PACKAGES_SH) install build release
	@$(RM) -r $(RELEASE) && mkdir -p $(RELEASE)
	git archive $(RELEASE_COMMIT) | tar -x -C $(RELEASE)
	$(MAKE) -s -C $(RELEASE) BUILD=build SANITIZE= V=1 all
	@touch $@

# A target of its own, because `make test` must also work in a tarball.
MOUNT_TESTS += --ignore=$(RELEASE_TEST)
release-test: release all kernels standins check-fuse
	$(RUN_ENV) KDBFS_RELEASE=$(abspath $(RELEASE_BUILD)) $(PYTHON) -m pytest -c tests/pytest.ini \
		-n $(PYTEST_WORKERS) $(RELEASE_TEST) $(PYTEST_ARGS)
