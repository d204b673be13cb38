/* Assembles and links with the first LLVM that can, for the target. For one thread. */
#pragma once

#include "kdb/code/llvm.h"

/* No directive outside a descriptor says this, so a comment does. */
#define ASSEMBLER_WAVE64 "// wavefront size 64"

/* Zeroed is empty. */
struct assembler {
    char target[64]; /* the target ID */
    bool wave64;     /* on a GPU that also has waves of 32 */
    struct llvm llvm;
};

#define AUTO_ASSEMBLER AUTO(assembler_free)

void assembler_free(struct assembler *assembler);

/* For the target that the directives in `source` name. */
bool assembler_open(struct assembler *assembler, struct span source, struct error *err);

/*
 * These fill the empty `object`: the first without linking. They read the file at `path`, so that
 * messages name it, or for NULL `source`. With ENOEXEC, `run` has the messages.
 */
bool assembler_assemble(const struct assembler *assembler, const char *path, struct span source,
                        struct buffer *object, struct llvm_run *run, struct error *err);
bool assembler_build(const struct assembler *assembler, const char *path, struct span source,
                     struct buffer *object, struct llvm_run *run, struct error *err);

/* All of it for a user's file, with the messages logged. */
bool assembler_build_file(const char *path, struct buffer *object, struct error *err);
