/*
 * XNACK, a GPU's replay of faulting loads. It is on or off for a whole process, and the runtime
 * refuses code that was built for the other mode. MIOpen's keys are the same in both: only its file
 * names differ, by "_xnack". No state.
 */
#pragma once

#include "base/span.h"

enum xnack {
    XNACK_ANY,
    XNACK_OFF,
    XNACK_ON
};

/* A warning's format, after a kernel's name. It takes the sign of its mode, and the arch. */
#define XNACK_MISFIT                                                                               \
    "is built for xnack%c, which %s cannot load; such kernels are not served to MIOpen, so it "    \
    "compiles its own"

/* The mode that MIOpen opens `arch` in. XNACK_ANY for a processor that has no modes. */
enum xnack xnack_of_arch(const char *arch);

/* The mode that an ELF file needs. XNACK_ANY for what is no code object. */
enum xnack xnack_of_elf(struct span bytes);

/* The mode that a target id needs, as in "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+". */
enum xnack xnack_of_id(struct span id);

static inline bool xnack_agree(enum xnack a, enum xnack b)
{
    return a == b || a == XNACK_ANY || b == XNACK_ANY;
}
