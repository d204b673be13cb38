/*
 * What the files of `kdb compact` share. For one thread.
 *
 * There are no locks. A pack is deleted only after a newer one with its keys was read back, so
 * however compactions interleave, the newest copy of a key is never deleted.
 */
#pragma once

#include "kdb/cli/files.h"
#include "store/sqlite/newfile.h"

/* compact_withdrawn.c: the tree paths in a directory's `withdrawn` file. Zeroed is empty. */

struct withdrawals {
    struct buffer text;
    struct vector paths; /* sorted; within `text` */
};

bool withdrawals_read(struct withdrawals *list, const char *directory, struct error *err);
void withdrawals_free(struct withdrawals *list);
bool withdrawals_have(const struct withdrawals *list, const char *path);

/* Appends `path` unless it is there, and syncs. `rights` are for a new file. */
bool withdrawals_add(const char *directory, const char *path, struct newfile_rights rights,
                     struct error *err);

/* compact_shelf.c: one identity's packs, as one listing found them */

struct shelved {
    struct stamp stamp;
    struct vector archs; /* of its keys, as strings */
    size_t withdrawn;    /* how many of its keys are */
    char *problem;       /* why it is left alone, or NULL */
    bool fold;
    char path[];
};

struct shelf {
    char *directory; /* resolved */
    struct newfile_rights rights;
    struct withdrawals withdrawals;
    struct vector packs; /* `struct shelved`, highest precedence first */
};

/* Fills the zeroed `shelf`, which the caller closes, after a failure too. Reads only keys. */
bool shelf_open(struct shelf *shelf, const char *directory, struct error *err);
void shelf_close(struct shelf *shelf);

/* Sets `fold` for the packs that need it, having checked every kernel in them. */
bool shelf_choose(struct shelf *shelf, struct error *err);

/* Whether a pack has gone or changed since the listing, as when another compaction took it. */
bool shelf_has_moved(const struct shelf *shelf);

/* The kernels of the packs to fold, or of `all` that can be read. `source` must outlast `files`. */
bool shelf_files(const struct shelf *shelf, bool all, struct buffer *source, struct files *files,
                 struct error *err);

/* Fails unless each key of `pack` is withdrawn or in `files`. */
bool shelf_check_held(const struct shelf *shelf, const struct shelved *pack,
                      const struct files *files, struct error *err);

/* Appends a path to a SOURCE. */
void shelf_add_to_source(struct buffer *source, const char *path);

/* Adds the path of each name in `directory` that `wanted` accepts, sorted. The caller frees them.
 */
bool shelf_list(const char *directory, bool (*wanted)(const char *name), struct vector *paths,
                struct error *err);

/* compact_fold.c */

struct folding {
    size_t inputs, outputs, kernels, dropped;
};

/* Replaces the chosen packs with one for each arch, and fills `done` if there were any. */
bool fold_shelf(const struct shelf *shelf, struct folding *done, struct error *err);
