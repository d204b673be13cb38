/* Whether MIOpen can keep what it compiles: the user cache's place, rights and databases. */
#pragma once

#include "kdb/doctor/exam.h"

/* `chosen` means that MIOpen would choose it, rather than that the user named it. */
void user_examine(struct exam *exam, const char *directory, bool chosen);
void user_examine_file(struct exam *exam, const char *path);

/* What `kdb run` keeps in its default userdb, unless that is `cache`, which may be NULL. */
void user_examine_saved(struct exam *exam, const char *cache);

/* The path of a user database of this machine's MIOpen that has kernels for `target`, or NULL. */
const char *user_warm_database(struct exam *exam, const struct target *target);
