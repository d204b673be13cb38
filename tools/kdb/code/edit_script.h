/* Which lines two texts share, by Myers's algorithm, in linear space. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A text as the digest of each line. */
struct digested {
    const uint64_t *lines;
    bool *changed; /* the result: whether the other text lacks the line */
    size_t count;
};

/* Very different texts get a good answer, not the shortest. False if memory ran out. */
bool edit_script_find(struct digested old, struct digested new);
