/* AMD's processors: their numbers in ELF files, and which code each of them runs. No state. */
#pragma once

#include "base/span.h"

#include <stdint.h>

struct gpu_name {
    char text[32]; /* "gfx942"; empty if unknown */
};

/* From worst to best. */
enum gpu_fit {
    FIT_NONE,
    FIT_UNKNOWN,
    FIT_GENERIC,
    FIT_EXACT
};

struct gpu_name gpu_of_flags(uint32_t elf_flags);

/* From a bundle entry's id, such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+". */
struct gpu_name gpu_of_id(struct span id);

/* Whether it names a target whose code runs on a whole family, such as "gfx11-generic". */
bool gpu_is_generic(struct span name);

/* How code for `gpu` fits the processor of `arch`, whatever the features of either. */
enum gpu_fit gpu_fit(struct gpu_name gpu, const char *arch);

/* False if the entry `id` needs xnack or sramecc set otherwise than `arch` has it. */
bool gpu_features_agree(struct span id, const char *arch);
