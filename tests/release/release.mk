# What `make release` writes, tried as users would. tests/portability has the slow checks.

# The released programs, laid out as the mount tests expect a build.
UNPACKED := $(PLAIN_BUILD)/unpacked
FUSE2 := $(PLAIN_BUILD)/fuse2/bin/fusermount
RELEASED_ENV = $(RUN_ENV) KDBFS_BUILD=$(abspath $(UNPACKED)) KDBFS_RELEASED=$(abspath $(RELEASE)) \
	KDBFS_FUSERMOUNT=$(abspath $(FUSE2))

.PHONY: unpacked release-test run-release-test

unpacked: release standins
	@$(RM) -r $(UNPACKED) && mkdir $(UNPACKED) && ln -s ../standin $(UNPACKED)
	@tar -xf $(RELEASE)/kdbfs-$(VERSION)-linux-*.tar.gz -C $(UNPACKED) --transform='s|.*/||' \
		--wildcards '*/bin/kdb*' '*.so'

# Unpacked, since installing it would remove fuse3.
$(FUSE2):
	@echo "Unpacking Debian's fuse 2 into $(PLAIN_BUILD)/fuse2"
	@$(RM) -r $(PLAIN_BUILD)/fuse2 && mkdir -p $(PLAIN_BUILD)/fuse2 && cd $(PLAIN_BUILD)/fuse2 && \
		apt-get -qq -oAPT::Sandbox::User=root download fuse && dpkg-deb -x fuse_2.*.deb .

# A second make does the work, because the first has read pkg-config before the packages came.
release-test:
	@$(PACKAGES_SH) install build demo test release wheel
	@$(MAKE) run-release-test

run-release-test: unpacked kernels check-fuse $(FUSE2)
	$(RELEASED_ENV) $(PYTHON) -m pytest -c tests/pytest.ini -n $(PYTEST_WORKERS) \
		$(if $(filter tests/%,$(PYTEST_ARGS)),,tests/release tests/fs/test_hosts.py) $(PYTEST_ARGS)
