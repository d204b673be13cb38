/* What has changed between two versions of a kernel: its resources, and if asked its code. */
#pragma once

#include "kdb/cli/json.h"
#include "kdb/code/code_diff.h"

/* Lines on standard output; none for what is no code object. */
bool object_diff_print(struct diff_side old, struct diff_side new, bool with_code,
                       struct error *err);

/* Adds `entry_points`, and `with_code` also `code`. Both are null for what is no code object. */
bool object_diff_put(json_t **object, struct diff_side old, struct diff_side new, bool with_code,
                     struct error *err);
