/*
 * The files other than kernel stores in MIOpen's db directories, given as a vector of absolute
 * paths, of which the first to have a name wins. Callable from any thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/stamp.h"
#include "base/vector.h"
#include "miopen/gpus.h"

enum sysdb_use {
    SYSDB_READ,
    SYSDB_LINK, /* subdirectories count as files too */
};

/*
 * Whether `store`, at `path`, is the one that a job without kdbfs finds for its `gpu` in
 * `directory`, which may be NULL. Before ROCm 5.7 it `needs_count` in the name. Whatever its rows
 * are like, a job that is given that file is then no worse off. Under an _xnack name none counts,
 * since AMD's stores have code for the other mode.
 */
bool sysdb_is_bare_store(const char *directory, const char *path, const struct store *store,
                         const struct target *gpu, bool needs_count);

/* In its own directory, what MIOpen would open comes first, and the rest only fills misses. */
enum sysdb_rank {
    SYSDB_COUNTED, /* with the GPU's CU count in its name, or with any if that is unknown */
    SYSDB_BARE,
    SYSDB_UNOPENED,
    SYSDB_RANKS
};

enum sysdb_rank sysdb_rank(const char *path, const struct gpus *gpus);

/* Adds the `given` one, which must exist, or if that is NULL those of SOURCE. The caller frees
 * them. */
bool sysdb_choose(struct vector *directories, const char *given, const struct vector *of_source,
                  struct error *err);

/*
 * The resolved path of a regular file, which the caller frees. ENOENT if there is none. It may be
 * private: before serving it to another user, check the owner and mode in `stamp`.
 */
char *sysdb_resolve(const struct vector *directories, enum sysdb_use use, const char *name,
                    struct stamp *stamp, struct error *err);

/* Adds each such file's name once, sorted. The caller frees them. */
bool sysdb_names(const struct vector *directories, enum sysdb_use use, struct vector *names,
                 struct error *err);

/* Appends up to `size` bytes. ESTALE if the file is no longer as `stamp` says. */
bool sysdb_read(const char *path, const struct stamp *stamp, uint64_t offset, size_t size,
                struct buffer *out, struct error *err);
