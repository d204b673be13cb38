/* What a program that copies a whole catalog must know of its stores. The caller holds no lock. */
#pragma once

#include "catalog/catalog.h"

#include <sys/stat.h>

struct inputs {
    size_t faulty;                /* stores that were skipped, or could be listed only in part */
    size_t drafts, plain, rocfft; /* rows that MIOpen never loads */
};

/* The fault of each store is in the log already. `first` gets the path of one, if there is any. */
struct inputs inputs_survey(struct catalog *catalog, struct buffer *first);

/* Whether the file is one of the catalog's, usable or not, under any name. */
bool inputs_include(struct catalog *catalog, const struct stat *file);

/* Whether `a` would hide `b` if they had the same key. */
bool inputs_outranks(struct catalog *catalog, const struct row *a, const struct row *b);
