/* Variables, the home directory, and paths by pattern. No state. */
#pragma once

#include "base/span.h"

/* NULL if the variable is unset or empty. */
const char *places_variable(const char *name);

/* HOME, else the user's entry in passwd. The caller frees it. NULL if there is none. */
char *places_home(void);

/*
 * The absolute path with the highest version that matches the glob `pattern` after the literal
 * `prefix`, or NULL. The caller frees it.
 */
char *places_match(struct span prefix, const char *pattern);

/* The same, under the first directory of the colon-separated variable `name` that has a match. */
char *places_match_in(const char *name, const char *pattern);
