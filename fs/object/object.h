/*
 * What is inside a code object: an AMDGPU ELF file, or a clang offload bundle of them.
 * The bytes are untrusted. Callable from any thread. Errors name the cause, but no file.
 */
#pragma once

#include "base/buffer.h"
#include "object/gpu.h"
#include "object/magic.h"

enum object_shape object_shape(struct span bytes);

/* By its magic number alone, which costs nothing. */
bool object_is_bundle(struct span bytes);

/* The processor that an ELF file is built for, or the first one in a bundle. */
struct gpu_name object_gpu(struct span bytes);

/* False only if the object is known to hold no code for `arch`, such as "gfx90a_xnack". */
bool object_suits(struct span bytes, const char *arch);

/* False only if its code needs the other XNACK mode than `arch` names. See object/xnack.h. */
bool object_fits_xnack(struct span bytes, const char *arch);

/* Why MIOpen should not, or probably cannot, load some bytes. */
enum flaw {
    FLAW_NONE,
    FLAW_CUT,
    FLAW_NOT_CODE,
    FLAW_OTHER_ARCH
};

/* Sets `gpu` with FLAW_OTHER_ARCH, as in "gfx942:xnack-" if only the mode is wrong. */
enum flaw object_flaw(struct span bytes, const char *arch, struct gpu_name *gpu);

/* Copies a bundle's ELF file for `arch`, or else its first for any GPU, into the empty `elf`. */
bool object_unwrap(struct span bundle, const char *arch, struct buffer *elf, struct error *err);
