/*
 * The files other than kernel stores in MIOpen's db directories, given as a vector of absolute
 * paths, of which the first to have a name wins. Callable from any thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/stamp.h"
#include "base/vector.h"

enum sysdb_use {
    SYSDB_READ,
    SYSDB_LINK, /* subdirectories count as files too */
};

/* Adds a directory, which must exist. The caller frees the items. */
bool sysdb_add(struct vector *directories, const char *path, struct error *err);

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
