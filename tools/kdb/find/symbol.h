/* Matches a profiler's spelling of a kernel against an entry point, with no demangler. */
#pragma once

#include "base/span.h"

/* It borrows the text. */
struct symbol {
    struct span whole;    /* without ".kd" */
    struct span function; /* without return type, scopes, template arguments and parameters */
};

struct symbol symbol_parse(struct span text);

/* Whether it can mean the entry point `name`, which may be mangled. */
bool symbol_matches(const struct symbol *symbol, struct span name);
