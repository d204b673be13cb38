/* Spells a disassembly for the assembler. Each function appends to `out`. */
#pragma once

#include "kdb/code/disassembly.h"

/* The directives that name its target and its version. */
void source_print_header(const struct disassembly *code, struct buffer *out);

/* A descriptor's block, for the entry point `name`. */
void source_print_descriptor(const struct disassembly *code, const struct anchor *descriptor,
                             struct span name, struct buffer *out);

/* The whole file. The metadata is YAML unless it is wanted `as_bytes`. */
void source_print(const struct disassembly *code, bool as_bytes, struct buffer *out);

/* Only its labels and instructions, for reading. */
void source_print_code(const struct disassembly *code, struct buffer *out);
