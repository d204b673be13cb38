/* Finds and runs an llvm-objdump. No shell is involved. For one thread. */
#pragma once

#include "base/error.h"

/*
 * The first that knows `gpu`, tried on the ELF file `elf_fd`: ROCM_PATH's, those of /opt/rocm*,
 * then those on PATH, newest first. The caller frees it. The error names what to install.
 */
char *objdump_find(const char *gpu, int elf_fd, struct error *err);

/* Prints the disassembly, escaped for the terminal. */
bool objdump_run(const char *program, const char *gpu, int elf_fd, struct error *err);
