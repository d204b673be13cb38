# The last release, built from git history, for test_last_release.py and for the benchmarks.

LAST_RELEASE_COMMIT := 3b3e6f732ff23b45de035371fe953871086bb399
LAST_RELEASE := $(PLAIN_BUILD)/last-release
# Has kdbfs, kdb and libkdbfs-preload.so once the target `last-release` is made.
LAST_RELEASE_BUILD := $(LAST_RELEASE)/build
LAST_RELEASE_STAMP := $(LAST_RELEASE)/built-$(LAST_RELEASE_COMMIT)
LAST_RELEASE_TEST := tests/project/test_last_release.py

.PHONY: last-release compat-test
last-release: $(LAST_RELEASE_STAMP)

$(LAST_RELEASE_STAMP):
	@git cat-file -e $(LAST_RELEASE_COMMIT) 2>/dev/null || { \
		echo "The release is built from commit $(LAST_RELEASE_COMMIT), which is not here."; \
		echo "Use a git clone, and run 'git fetch --unshallow' if it is shallow."; exit 1; } >&2
	@$(PACKAGES_SH) install build compat
	@$(RM) -r $(LAST_RELEASE) && mkdir -p $(LAST_RELEASE)
	git archive $(LAST_RELEASE_COMMIT) | tar -x -C $(LAST_RELEASE)
	$(MAKE) -s -C $(LAST_RELEASE) BUILD=build SANITIZE= V=1 all
	@touch $@

# A target of its own, because `make test` must also work in a tarball.
MOUNT_TESTS += --ignore=$(LAST_RELEASE_TEST)
compat-test: last-release all kernels standins check-fuse
	$(RUN_ENV) KDBFS_RELEASE=$(abspath $(LAST_RELEASE_BUILD)) $(PYTHON) -m pytest -c tests/pytest.ini \
		-n $(PYTEST_WORKERS) $(LAST_RELEASE_TEST) $(PYTEST_ARGS)
