# Stand-ins for MIOpen: `make standins`. client.cpp says how to run them. Each variant is a prefix,
# $(BUILD)/standin/VARIANT, with lib/libMIOpen.so (SONAME libMIOpen.so.1, a build ID), bin/client
# and an empty share/miopen/db. They play other people's programs, so they are never sanitized.
#
#   embedded-ROCM-ABI   the cache is in memory; the signatures of that release and string ABI
#   ...-ts, ...-boost   the same, with the other path types that MIOpen may be built with
#   hidden              embedded, and LoadBinary and SaveBinary are not exported, as in 2026
#   stock               October 2024: SQLite user database, then the system one
#   stock-2026          also hidden, and adds <version>/ to MIOPEN_CUSTOM_CACHE_DIR
#   file-cache          one file for each kernel, in MIOPEN_CUSTOM_CACHE_DIR
#   file-cache-2026     the same, hidden, in <version>/ there
#   no-cache            stock, with its cache compiled out

STANDIN := $(PLAIN_BUILD)/standin
STANDIN_VARIANTS := hidden stock stock-2026 file-cache file-cache-2026 no-cache \
	$(foreach abi,cxx11 oldabi, \
	$(foreach rocm,4.0 5.4 6.1 6.2,embedded-$(rocm)-$(abi)) \
	embedded-6.2-$(abi)-ts embedded-6.2-$(abi)-boost)
STANDIN_SAMPLE := $(KERNELS)/gfx942/naive_conv.co
STANDIN_CXXFLAGS := -std=c++17 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wundef \
	$(filter -Werror,$(CFLAGS))

# Each takes a variant's name.
standin_has = $(filter $(2),$(subst -, ,$(1)))
standin_flags = -DROCM=$(subst .,,$(or $(call standin_has,$(1),4.0 5.4 6.1),6.2)) \
	-D_GLIBCXX_USE_CXX11_ABI=$(if $(call standin_has,$(1),oldabi),0,1) \
	$(if $(call standin_has,$(1),ts),-DPATH_TS) $(if $(call standin_has,$(1),boost),-DPATH_BOOST) \
	$(if $(call standin_has,$(1),hidden 2026),-fvisibility=hidden) \
	$(if $(call standin_has,$(1),2026),-DVERSIONED_CUSTOM_DIR) \
	$(if $(call standin_has,$(1),file),-DFILE_CACHE) $(if $(call standin_has,$(1),no),-DNO_CACHE)
standin_cache = $(if $(call standin_has,$(1),stock no),tests/support/standin/database.cpp -lsqlite3 -lbz2 -ldl, \
	$(if $(call standin_has,$(1),file),,tests/support/standin/memory.cpp)) \
	$(if $(call standin_has,$(1),ts),-lstdc++fs)

.PHONY: standins
standins: $(STANDIN)/client $(STANDIN_VARIANTS:%=$(STANDIN)/%/lib/libMIOpen.so) \
	$(STANDIN_VARIANTS:%=$(STANDIN)/%/bin/client)
mount-test: standins

# The tests look for them beside the programs.
ifdef SANITIZE
standins: $(BUILD)/standin
$(BUILD)/standin:
	@mkdir -p $(@D) && ln -sfn ../standin $@
endif

# For the strict compilers: between them, these take nearly every branch of the preprocessor.
objects: $(STANDIN)/client.o $(patsubst %,$(STANDIN)/%/lib/libMIOpen.so, \
	stock-2026 file-cache embedded-4.0-oldabi embedded-6.1-cxx11)

$(STANDIN)/%/lib/libMIOpen.so: $(filter-out %/client.cpp,$(wildcard tests/support/standin/*))
	$(call step,CXX,$@)$(CXX) $(STANDIN_CXXFLAGS) $(call standin_flags,$*) -fPIC -shared -o $@.1 \
		-Wl,-soname,libMIOpen.so.1,--build-id,-z,defs,--version-script=tests/support/standin/exports.map \
		tests/support/standin/handle.cpp tests/support/standin/cache.cpp $(call standin_cache,$*) -l:libmd.a
	@mkdir -p $(STANDIN)/$*/share/miopen/db && ln -sf libMIOpen.so.1 $@

$(STANDIN)/client.o $(STANDIN)/client-linked.o: tests/support/standin/client.cpp tests/support/standin/api.h \
		$(STANDIN_SAMPLE)
	$(call step,CXX,$@)$(CXX) $(STANDIN_CXXFLAGS) -O1 -DSAMPLE='"$(STANDIN_SAMPLE)"' \
		$(if $(filter %-linked.o,$@),-DLINKED) -c -o $@ $<

$(STANDIN)/client: $(STANDIN)/client.o
	$(call step,LINK,$@)$(CXX) -o $@ $< -ldl

$(STANDIN)/%/bin/client: $(STANDIN)/client-linked.o $(STANDIN)/%/lib/libMIOpen.so
	$(call step,LINK,$@)$(CXX) -o $@ $^ -Wl,-rpath,'$$ORIGIN/../lib'
