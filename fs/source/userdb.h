/*
 * Where writes go: the `userdb` directory or file, the user databases in it, and which of them
 * MIOpen will open. Used by one thread at a time.
 */
#pragma once

#include "miopen/model.h"
#include "source/source.h"

struct userdb;

struct userdb_config {
    /* A directory, or one database: an existing file, or a name that ends in ".ukdb". */
    const char *path;
    const char *mountpoint;    /* which `path` must not lie under; or NULL */
    bool read_only;            /* else a missing directory is made */
    bool follow_miopen;        /* if `path` is MIOpen's cache, do as source/own_cache.h finds */
    const struct model *model; /* for that, or NULL */
};

/* Warns if it is on a network filesystem. */
struct userdb *userdb_open(const struct userdb_config *config, struct error *err);
void userdb_close(struct userdb *userdb);

/* Polls, and returns whether a file came, went, or has a new stamp. */
bool userdb_refresh(struct userdb *userdb);

/* As `struct source_file`: its own by name, then companions. Valid until the next refresh. */
const struct vector *userdb_files(const struct userdb *userdb);

/*
 * Beside MIOpen's own cache, the user has kernels in the userdb of `kdb run`, which its jobs ask
 * first, and perhaps loose in ~/.cache/miopen. Those companions take no new rows, and lose the keys
 * that are written or removed here.
 */
bool userdb_is_companion(const struct userdb *userdb, const char *path);

/* The arch that this machine's MIOpen opens in place of `arch`, if this is its cache; or NULL. */
const char *userdb_other_mode(const struct userdb *userdb, const char *arch);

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
 * user database, else the GPU's, else `store_cu`, else none. In MIOpen's own cache, where jobs on
 * other GPUs leave their files too, the GPU's comes before the newest.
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
