/* Finds and runs an llvm-objdump. No shell is involved. For one thread. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/*
 * Prints the disassembly of a code object or bundle, escaped for the terminal. It uses the first
 * program that knows the GPU: ROCM_PATH's, those of /opt/rocm*, then those on PATH, newest first.
 */
bool objdump_disassemble(struct span bytes, const char *arch, struct error *err);
