/*
 * The layout of a shared directory, and the names and rights of what is in it. For one thread.
 *
 *   DIR/IDENTITY/TIME-HOST-RANDOM.kdbz     a pack that a node published
 *   DIR/IDENTITY/0-AGE-ARCH-RANDOM.kdbz    a pack that replaces others
 *   DIR/IDENTITY/FIRST+RANDOM.kdbz         one that replaces a run of them, and ranks as the first
 *   DIR/IDENTITY/.use/                     when kernels were last used: share/usage.h
 *   DIR/IDENTITY/withdrawn                 share/withdrawn.h
 *   DIR/IDENTITY/tuning/                   the same three for records: share/records.h
 *   DIR/.rocfft/                           and for rocFFT's kernels: share/rocfft.h
 *
 * There are no locks. Readers rely on the rules at SOURCE_PACKS in source/spec.h. Packs rank by
 * name, and the names are such that no later copy of a key displaces the first.
 */
#pragma once

#include "base/tmpfile.h"
#include "base/vector.h"

#include <linux/limits.h>
#include <sys/stat.h>

#define SHARE_ROCFFT_DIRECTORY ".rocfft"

/* One identity's directory. */
struct share_dir {
    char *path;
    int fd;
    struct file_rights rights; /* for a new file */
    bool is_sticky;            /* and not ours; known after share_dir_open */
};

#define AUTO_SHARE_DIR(variable) AUTO(share_dir_close) struct share_dir variable = {.fd = -1}

/* For compacting: new files follow the directory's own rights. `dir->path` is resolved. */
bool share_dir_open(struct share_dir *dir, const char *path, struct error *err);

/* For publishing: makes it if need be. It and new files follow the rights of its parent, DIR. */
bool share_dir_make(struct share_dir *dir, const char *path, struct error *err);

void share_dir_close(struct share_dir *dir);

/* Whether a node can use `top`/`identity`, which may be missing. `real` gets `top` resolved, or "".
 */
bool share_probe(const char *top, const char *identity, char real[static PATH_MAX],
                 struct error *err);

/* Adds the paths of `top`, which may be an identity's directory itself, and of those in it. */
bool share_list_identities(const char *top, struct vector *paths, struct error *err);

/* A new file's path: for what is `folded`, such as an arch, or if that is NULL for this node's. */
char *share_dir_name(const struct share_dir *dir, const char *folded, const char *extension,
                     struct error *err);

/* The path of a pack that takes the place of the pack `first`, and of others that follow it. */
char *share_dir_name_for(const struct share_dir *dir, const char *first, struct error *err);

/* What the names of those two have in common. */
struct span share_dir_stem(const char *name);

/* Makes a file that is never changed. Errors name `path`, which lies in the directory. */
bool share_dir_write(const struct share_dir *dir, const char *path, struct span bytes, bool durable,
                     struct error *err);

/* Above this many files, a directory has fallen behind with folding. */
#define SHARE_CROWDED 32

/*
 * Whether the writer of the file `own` is to fold some of the sorted `names`. About one in eight
 * is, so that few get in each other's way with no lock. `index` gets the place of that file.
 */
bool share_dir_elects(const struct vector *names, const char *own, size_t *index);

/* Whether we may delete a file, so that folding it does more than copy it. */
bool share_dir_may_delete(const struct share_dir *dir, const char *name, struct stat *status);

/* Readers poll the directory's times, which some filesystems leave alone when names change. */
void share_dir_touch(const struct share_dir *dir);

/* Deletes the temporary files that killed writers left more than a day ago. */
bool share_dir_sweep(const struct share_dir *dir, struct error *err);
