/*
 * Find records under another MIOpen version's name. Most problems keep their fastest solver from
 * one version to the next, and MIOpen passes over a solver that it lacks. Tuned parameters are
 * never carried: they may name a kernel that the other build does not have. For one thread.
 */
#pragma once

#include "tuning/set.h"

/* Whether it is the part of a name that tells the library, as "HIP.3_4_0_" is. */
bool tuning_is_suffix(const char *text);

/*
 * Adds the lines of a user's `find` file to `into`, in the form that the MIOpen with this suffix
 * reads. `left_out` grows by those that have no such form.
 */
bool tuning_carry(const struct tuning_file *find, const char *suffix, struct tuning_set *into,
                  size_t *left_out, struct error *err);
