# Debian unstable's libMIOpen, over a stand-in for the GPU. `make test` does not need it.
#
#   $(REAL)/debian   the unpacked packages, and what unpack.py read from the library
#   $(REAL)/prefix   an installation: bin/client, lib/libMIOpen.so.1 and share/miopen/db
#
# Like other people's programs, none of it is ever sanitized.

REAL ?= $(abspath $(PLAIN_BUILD))/miopen
REAL_FACTS := $(REAL)/debian/facts.sh
# After the machine's own headers, which go with its compiler.
REAL_CXXFLAGS := -std=c++17 -Wall -Wextra -Wconversion -Wshadow -Werror -D__HIP_PLATFORM_AMD__ \
	-iquote $(REAL)/debian -idirafter $(REAL)/debian/root/usr/include

.PHONY: real-miopen miopen-test run-miopen-test

# Unpacking is slow, so it is done again only if the script's bytes change.
$(REAL_FACTS): $(REAL)/unpack-$(firstword $(shell cksum tests/miopen/unpack.py))
	@$(PYTHON) tests/miopen/unpack.py $(@D)

$(REAL)/unpack-%:
	@mkdir -p $(@D) && $(RM) $(REAL)/unpack-* && touch $@

$(REAL)/gpu/libgpu.so: tests/miopen/gpu.cpp tests/miopen/gpu_stubs.cpp $(REAL_FACTS)
	$(call step,CXX,$@). $(REAL_FACTS) && for name in $$gpu_libraries $(@F); do \
		$(CXX) $(REAL_CXXFLAGS) -fPIC -shared -o $(@D)/$$name $(filter %.cpp,$^) \
		-Wl,-soname,$$name,--version-script=$(REAL)/debian/gpu.map || exit; done

# The library's own run path hides the client's, so the client needs all that the library needs.
$(REAL)/prefix/bin/client: tests/miopen/client.cpp $(REAL)/gpu/libgpu.so
	$(call step,CXX,$@). $(REAL_FACTS) && mkdir -p $(REAL)/prefix/lib $(REAL)/prefix/share/miopen/db && \
		cp -L $$libraries/libMIOpen.so.1 $(REAL)/prefix/lib && \
		$(CXX) $(REAL_CXXFLAGS) -o $@ $< -Wl,--no-as-needed $(REAL)/prefix/lib/libMIOpen.so.1 \
		$$(printf ' $(REAL)/gpu/%s' $$gpu_libraries) $$(printf " $$libraries/%s" $$other_libraries) \
		-Wl,--allow-shlib-undefined,--dynamic-linker=$$loader \
		-Wl,-rpath,'$$ORIGIN/../lib':$(REAL)/gpu:$$libraries

real-miopen: $(REAL)/prefix/bin/client

# A second make does the work, because the first has read pkg-config before the packages came.
miopen-test:
	@$(PACKAGES_SH) install build demo test miopen
	@$(MAKE) run-miopen-test

run-miopen-test: all kernels check-fuse real-miopen
	$(RUN_ENV) KDBFS_MIOPEN=$(REAL)/prefix tests/miopen/isolate.sh $(REAL)/debian \
		$(PYTHON) -m pytest -c tests/pytest.ini -n $(PYTEST_WORKERS) \
		$(if $(filter tests/%,$(PYTEST_ARGS)),,tests/miopen) $(PYTEST_ARGS)
