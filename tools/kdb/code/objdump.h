/* Disassembles a code object with LLVM's objdump. For one thread. */
#pragma once

#include "kdb/code/llvm.h"
#include "object/metadata.h"

/* A code object's ELF file, and the objdump for it. Zeroed is empty. */
struct objdump {
    struct buffer unwrapped;
    struct span elf;
    struct metadata metadata; /* as far as it can be read */
    struct gpu_name gpu;
    struct llvm llvm;
};

#define AUTO_OBJDUMP AUTO(objdump_free)

void objdump_free(struct objdump *objdump);

/* It borrows `object`. Of a bundle it takes the code for `arch`. */
bool objdump_open(struct objdump *objdump, struct span object, const char *arch, enum llvm_use use,
                  struct error *err);

/* To standard output: all of it, or for a `point` only that. */
bool objdump_print(const struct objdump *objdump, const struct entry_point *point,
                   struct error *err);

/* Into the empty `text`, with up to three options. */
bool objdump_capture(const struct objdump *objdump, struct span elf,
                     const char *const options[static 3], struct buffer *text, struct error *err);
