/* Finds out which of objdump's words the assembler does not turn back into the same bytes. */
#pragma once

#include "kdb/code/assembler.h"
#include "kdb/code/disassembly.h"

/* Sets `as_data` on those instructions and descriptors. */
bool trial_run(struct disassembly *code, const struct assembler *assembler, struct error *err);
