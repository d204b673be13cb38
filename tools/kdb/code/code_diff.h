/* A unified diff of two code objects' instructions, with labels in the place of addresses. */
#pragma once

#include "base/buffer.h"

struct diff_side {
    const char *title, *arch;
    struct span object;
};

/* Into the empty `out`, which stays empty if the instructions are the same. */
bool code_diff(struct diff_side old, struct diff_side new, struct buffer *out, struct error *err);

/* Prints that, in colour on a terminal. */
bool code_diff_print(struct span diff, struct error *err);
