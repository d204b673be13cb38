/* Finds what in the user databases would make MIOpen throw, and moves it out of MIOpen's way. */
#pragma once

#include "kdb/run/census.h"

/*
 * Adds their kernels to `census`. Appends to `source` those that lie in userdb itself, so that they
 * are served also when MIOpen, and the mount with it, moves into a version directory. It waits for
 * another program's lock only to set aside a row that it knows to be bad. Fails if MIOpen would
 * still throw.
 */
bool check_userdb(const struct run_config *config, struct digest_set *census,
                  struct source_spec *source, struct error *err);

/* After a job that has saved: does the reading that the next start would, and changes nothing. */
void check_new_rows(const struct run_config *config);

/* After a job that has failed, perhaps over damage that no stamp shows: the next check reads all.
 */
void check_all_next_time(const struct run_config *config);

/* As catalog_set_aside, or with a `why` as catalog_set_aside_for, in the user database at `path`.
 */
bool check_set_aside(const char *path, struct digest_set *ids, const char *why, struct error *err);

/*
 * Renames the database that was `checked`, with a warning that gives the `effect` of leaving it.
 * `why` says what is wrong with it, and after a failure also that it has stayed.
 */
bool check_set_file_aside(const struct run_config *config, const char *path,
                          const struct stamp *checked, const char *effect, struct error *why);
