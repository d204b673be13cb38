/*
 * SOURCE as the files that a mount of it would show. Opening changes and creates nothing, but for
 * the unpacked copy of a compressed store. The list is fixed once open, and any thread may read it
 * and load from it. The caller holds no lock.
 */
#pragma once

#include "base/arena.h"
#include "catalog/query.h"

struct tree_file {
    const char *path; /* "gfx942/Solver/source.digest.co" */
    const char *arch;
    struct kernel *kernel;
    struct span name; /* kernel_name; no data if unknown, as for most plain files */
    struct span args; /* kernel_args; likewise */
};

/* By path, for vector_sort. */
int tree_file_order(const void *left, const void *right);

struct files {
    const char *source; /* as typed; borrowed */
    struct catalog *catalog;
    struct kernels kernels;
    struct vector list; /* `struct tree_file`, sorted by path */
    struct arena arena;
};

#define WAL_MISSING                                                                                \
    "has no kernel, and no -wal file beside it. If it was copied while a job had it open, the "    \
    "kernels were in that file: copy the two together"

#define AUTO_FILES AUTO(files_close)

/* Fills the zeroed `files`, which the caller closes, after a failure too. */
bool files_open(struct files *files, const char *source, struct error *err);

/* The same without plain files, and with the kernel beneath in place of each draft. */
bool files_open_loadable(struct files *files, const char *source, struct error *err);

/* Either of those, for a parsed SOURCE that messages call `label`. */
bool files_open_spec(struct files *files, const struct source_spec *spec, const char *label,
                     enum query_scope scope, struct error *err);

/* The same from snapshots of the stores. */
bool files_open_frozen(struct files *files, const struct source_spec *spec, enum query_scope scope,
                       struct error *err);

/* The same for a catalog of any kind, a writable one too. The caller sets `source`. */
bool files_open_config(struct files *files, struct catalog_config config, enum query_scope scope,
                       struct error *err);
void files_close(struct files *files);

/*
 * The one file that the user's PATH means: a path in the tree, the same with a mount point before
 * it, or a glob that one file matches. The error lists several matches, or suggests the nearest.
 */
const struct tree_file *files_find(const struct files *files, const char *typed, struct error *err);

/* Adds the files that match `glob`, or all if it is NULL, or else the one that files_find gives. */
bool files_select(const struct files *files, const char *glob, struct vector *chosen,
                  struct error *err);
