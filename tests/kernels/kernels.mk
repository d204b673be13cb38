# Sample AMDGPU code objects: $(KERNELS)/<arch>/<name>.co. Compiling them needs no GPU and no ROCm.

KERNELS := $(BUILD)/kernels
GPU_CC ?= clang-19
GPU_BUNDLER ?= clang-offload-bundler-19
GPU_CFLAGS := -x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O2 -Wall -Werror

SAMPLE_ARCHS := gfx942 gfx90a gfx1030
SAMPLE_SOURCES := $(basename $(notdir $(wildcard tests/kernels/*.cl)))
SAMPLES := $(foreach arch,$(SAMPLE_ARCHS),$(patsubst %,$(KERNELS)/$(arch)/%.co,$(SAMPLE_SOURCES) tuned))
BUNDLES := $(KERNELS)/gfx942/bundle.co $(KERNELS)/gfx942/bundle_compressed.co

# $(call sample_rule,NAME,SOURCE,FLAGS): the stem is the arch.
define sample_rule
$(KERNELS)/%/$(1).co: tests/kernels/$(2).cl tests/kernels/common.h
	$$(call step,GPU,$$@)$(GPU_CC) $(GPU_CFLAGS) -mcpu=$$* $(3) -o $$@ $$<
endef
$(foreach source,$(SAMPLE_SOURCES),$(eval $(call sample_rule,$(source),$(source))))
$(eval $(call sample_rule,tuned,batched_transpose,-DVARIANT=1))

# gfx90a comes first, so that a reader which takes the first entry gets the wrong one.
GPU_TARGET := hipv4-amdgcn-amd-amdhsa-
$(KERNELS)/gfx942/bundle_compressed.co: BUNDLER_FLAGS := --compress
$(BUNDLES): $(KERNELS)/gfx90a/naive_conv.co $(KERNELS)/gfx942/naive_conv.co
	$(call step,BUNDLE,$@)$(GPU_BUNDLER) --type=o --bundle-align=4096 $(BUNDLER_FLAGS) \
		--targets=host-x86_64-unknown-linux-gnu,$(GPU_TARGET)-gfx90a,$(GPU_TARGET)-gfx942 \
		--input=/dev/null $(addprefix --input=,$^) --output=$@

.PHONY: kernels
kernels: $(SAMPLES) $(BUNDLES)
