/* Whether MIOpen can write in its two directories, and the cure that moves them elsewhere. */
#pragma once

#include "kdb/doctor/exam.h"

enum role {
    ROLE_CACHE,  /* compiled kernels */
    ROLE_TUNING, /* find and tuning records */
};

/* Each reports what is wrong, and returns whether nothing is. `file` lies in `directory`. */
bool place_examine(struct exam *exam, enum role role, const char *directory);
bool place_examine_file(struct exam *exam, enum role role, const char *directory, const char *file);

/* Copies what can be read to a local directory of the user's, and points MIOpen there. */
const char *place_move(struct exam *exam, enum role role, const char *directory);
