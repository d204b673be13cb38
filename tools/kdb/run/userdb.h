/* The user databases and the state of a run. Other ranks use both at the same time. */
#pragma once

#include "base/resolve.h"
#include "base/vector.h"
#include "kdb/run/config.h"
#include "store/store.h"

/*
 * Takes the flock on `file`, a path in the state directory, or if NULL on that directory, which
 * guards the served files. Closing `*fd` releases it. Fails only with EINTR: where no lock can be
 * had, `*fd` is -1, and ranks may repeat each other's work.
 */
bool userdb_lock(const struct run_config *config, const char *file, int *fd, struct error *err);

/* The path of a file in the state directory that records some `work` on `subject`. */
char *userdb_record_of(const struct run_config *config, const char *work, const char *subject,
                       struct error *err);

/* Adds the paths of the user databases in both of MIOpen's layouts, but no other version's. */
bool userdb_list(const struct run_config *config, struct vector *paths, struct error *err);

/* Whether the user database at `path` lies in userdb itself, not in a version directory. */
bool userdb_is_loose(const struct run_config *config, const char *path);

/* Whether the job's MIOpen is sure to look for itself where that user database lies. */
bool userdb_is_miopens(const struct run_config *config, const char *path);

/* The directory where that holds, or NULL. The caller frees it. */
char *userdb_miopens_directory(const struct run_config *config);

/*
 * Opens a user database for `reader`, which may be NULL or be called again. A database that stays
 * locked or keeps changing for more than a moment is EBUSY. FOR_READING is for one outside the
 * userdb, which is opened as a part of SOURCE is.
 */
typedef bool userdb_reader(void *context, struct store *store, struct error *err);
bool userdb_read(const char *path, enum purpose purpose, userdb_reader *reader, void *context,
                 struct error *err);
