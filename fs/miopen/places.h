/* Where MIOpen keeps its stores, going by the environment and by what is installed. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct places {
    char *system; /* NULL if no installation was found */
    char *user;   /* need not exist yet */
};

/* Fills the zeroed `places` with absolute paths. `root` is "", or a tree that stands in for "/". */
bool places_find(const char *root, struct places *places, struct error *err);
void places_free(struct places *places);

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
char *places_installation(const char *root, const char *home);
