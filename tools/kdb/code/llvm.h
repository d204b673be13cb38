/* Finds and runs LLVM's programs. What passes to and from them is in files with no name. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

#define LLVM_TRIPLE "amdgcn-amd-amdhsa"
#define MC_TARGET_OPTION ("--triple=" LLVM_TRIPLE)
#define CLANG_TARGET_OPTION ("--target=" LLVM_TRIPLE)

enum llvm_use {
    LLVM_READS,
    LLVM_ASSEMBLES
};

/* The programs of one installation. The last two are only for LLVM_ASSEMBLES. Zeroed is empty. */
struct llvm {
    char *objdump, *assembler, *linker;
    bool is_clang; /* the assembler, rather than llvm-mc */
};

void llvm_free(struct llvm *llvm);

/* The first whose objdump knows `gpu`, and which has what `use` needs. */
bool llvm_find(struct llvm *llvm, const char *gpu, enum llvm_use use, struct error *err);

/* What a program has written to its standard error. */
struct llvm_run {
    pid_t child;
    int complaints_fd;
    struct buffer complaints;
};

#define AUTO_LLVM_RUN(variable) AUTO(llvm_run_free) struct llvm_run variable = {.complaints_fd = -1}

void llvm_run_free(struct llvm_run *run);

/* `words` end with NULL. It reads `input`, and writes to `output_fd`. */
bool llvm_start(struct llvm_run *run, const char *const *words, struct span input, int output_fd,
                struct error *err);

/* Fails with ENOEXEC if `program` did. */
bool llvm_finish(struct llvm_run *run, const char *program, struct error *err);

/* Those two, with its standard output in the empty `output`. */
bool llvm_call(struct llvm_run *run, const char *const *words, struct span input,
               struct buffer *output, struct error *err);

/* Logs the first lines of its complaints. */
void llvm_log(const struct llvm_run *run);
