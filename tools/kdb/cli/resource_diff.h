/* How the entry points of two code objects differ in what they need of the GPU. For one thread. */
#pragma once

#include "kdb/cli/resources.h"

/* Zeroed is empty. */
struct resource_diff {
    struct metadata old, new;
};

#define AUTO_RESOURCE_DIFF AUTO(resource_diff_free)

void resource_diff_free(struct resource_diff *diff);

/* False if either is no code object. */
bool resource_diff_read(struct resource_diff *diff, struct span old, struct span new,
                        const char *arch);

/* Appends an indented line for each entry point that differs, and returns how many. */
size_t resource_diff_describe(const struct resource_diff *diff, struct buffer *out);

/* An array of those, each with its `name`, and its figures as `old` and `new` or null. */
json_t *resource_diff_json(const struct resource_diff *diff);
