/* Which file a command line runs, worked out without running it. The caller frees each result. */
#pragma once

#include "base/vector.h"

/* What runs in the end, past `env` and "#!" lines. `words` end with NULL. NULL if it is unknown. */
char *program_interpreter(char *const *words);

/*
 * The environment that a leading `env` gives the command, as borrowed strings and then a NULL.
 * Adds nothing if there is no `env`.
 */
bool program_environment(char *const *words, struct vector *settings, struct error *err);

/* By its name alone: "python", "python3", "python3.12". */
bool program_is_python(const char *path);
