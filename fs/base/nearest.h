/* Picks the name that a user probably meant, from candidates offered one at a time. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct nearest {
    struct span typed;
    const char *name; /* the best candidate so far, borrowed; NULL while none is close */
    size_t limit;     /* the edit distance that the next one must stay under */
};

struct nearest nearest_begin(struct span typed);
void nearest_offer(struct nearest *nearest, const char *name);

/* Adds "did you mean", with `prefix` before the name, if there is one. Returns false. */
bool nearest_suggest(const struct nearest *nearest, const char *prefix, struct error *err);
