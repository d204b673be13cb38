/* A kernel's args as compiler options, and the stored key that is nearest to another. */
#pragma once

#include "kdb/cli/files.h"

/* Takes an option, with the words that are its value: "-D N=1", "-mllvm -unroll=8". */
bool options_next(struct span *rest, struct span *option);

/* Of the same source file, with the fewest options that only one of the two has. Or NULL. */
struct nearest_key {
    const struct tree_file *file;
    struct buffer only_asked, only_stored; /* options, each followed by a NUL */
};

void nearest_key_free(struct nearest_key *nearest);

/* Sorts a list of `struct tree_file` for nearest_key_find. */
void nearest_key_prepare(struct vector *files);

/* Each search reads all keys of a source file, so only this many misses of a log get one. */
#define NEAREST_KEYS_MAX 1000

/* Passes over the key itself. */
struct nearest_key nearest_key_find(const struct vector *files, struct span name, struct span args);

/* Appends how the two differ, in words. */
void nearest_key_describe(const struct nearest_key *nearest, struct buffer *out);
