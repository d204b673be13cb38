/*
 * The names of MIOpen's find and tuning files, such as "gfx942130.HIP.3_4_0_.ufdb.txt". MIOpen
 * opens a user file by its exact name alone, so a name travels with its records. No state.
 */
#pragma once

#include "base/span.h"

enum tuning_kind {
    TUNING_FIND, /* the time that each solver took for a problem */
    TUNING_PERF, /* a solver's tuned parameters for a problem */
};

/* The spans lie in the name. */
struct tuning_name {
    enum tuning_kind kind;
    bool user, sqlite;
    struct span gpu;    /* "gfx942130", or with its primitive, "batchnorm_gfx942130" */
    struct span suffix; /* the library's, "HIP.3_4_0_"; no data if the name has none */
    struct span ending; /* ".ufdb.txt" */
};

/* False if MIOpen has no such name. Only `gpu` is then set, to what precedes the first dot. */
bool tuning_name_parse(const char *text, struct tuning_name *name);

/* Whether it is a user file's, and safe to make in any directory. */
bool tuning_name_is_users(const char *text);

/* Whether one library reads both for one GPU. */
bool tuning_names_match(const struct tuning_name *a, const struct tuning_name *b);
