/*
 * Where writes go: the `userdb` directory or file, the user databases in it, and which of them
 * MIOpen will open. Used by one thread at a time.
 */
#pragma once

#include "source/source.h"

struct userdb;

/*
 * `path` is a directory, made if absent, or one database: an existing file, or a name that ends in
 * ".ukdb". It must not lie under `mountpoint`. Warns if it is on a network filesystem.
 */
struct userdb *userdb_open(const char *path, const char *mountpoint, struct error *err);
void userdb_close(struct userdb *userdb);

/* Polls, and returns whether a file came, went, or has a new stamp. */
bool userdb_refresh(struct userdb *userdb);

/* The user databases, as `struct source_file`, by name. Valid until the next refresh. */
const struct vector *userdb_files(const struct userdb *userdb);

/* The directory that holds them now; a version directory may have appeared. It may be missing. */
const char *userdb_directory(const struct userdb *userdb);

/* The one database that `path` named, or NULL if it named a directory. */
const char *userdb_only_file(const struct userdb *userdb);

/* Where a CU count came from, best first. */
enum cu_origin {
    CU_GIVEN,
    CU_EXISTING_FILE,
    CU_GPU,
    CU_GUESSED,
    CU_NONE
};

/*
 * Picks the count for `target->arch`: `target->cu` if that is set, else that of the arch's newest
 * user database, else the GPU's, else `store_cu`, else none.
 */
enum cu_origin userdb_choose_cu(const struct userdb *userdb, unsigned store_cu,
                                struct target *target);

/* The path of the target's database, or the only file. The caller frees it. NULL without memory. */
char *userdb_path_for(const struct userdb *userdb, const struct target *target);

/*
 * Makes `path` as an empty file unless it exists, and any missing directory above it, all synced
 * and all belonging to the directory's owner. Never opens an existing file.
 */
bool userdb_create(const char *path, struct error *err);
