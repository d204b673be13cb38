/* The half of `kdb merge` that writes find and tuning files. For one thread. */
#pragma once

#include "tuning/set.h"

struct record_output {
    const char *directory; /* as typed; it exists */
    const char *only_name; /* for the one file of a set, or NULL to keep the names */
    const char *arch;      /* take no other GPU's files, or NULL */
    const char *suffix;    /* the library to carry find records to, or NULL */
};

/* The suffix that --carry-to means: itself, a library's, or that of `auto`. The caller frees it. */
char *record_output_suffix(const char *given, struct error *err);

/*
 * Writes the set, merged with the files that are there already, and prints a line for each.
 * `written` gets how many files that was.
 */
bool record_output_write(const struct record_output *output, struct tuning_set *set,
                         size_t *written, struct error *err);
