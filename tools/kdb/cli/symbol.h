/* Matches a profiler's spelling of a kernel against an entry point, with no demangler. */
#pragma once

#include "base/span.h"

/* It borrows the text. */
struct symbol {
    struct span whole;    /* without ".kd" */
    struct span function; /* without return type, scopes, template arguments and parameters */
    struct span scopes;   /* what stands before the function: "at::native::" */
    char pattern[1024];   /* the function as a glob, if it is one or is cut off; else empty */
};

struct symbol symbol_parse(struct span text);

/* Takes its last word for one that is cut off. False if that is too short to be, or is a glob. */
bool symbol_loosen(struct symbol *symbol);

/* Whether it can mean the entry point `name`, which may be mangled. */
bool symbol_matches(const struct symbol *symbol, const char *name);
