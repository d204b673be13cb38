/*
 * Without FUSE, for embedded builds: `.miopen/cache` as real files, kept from run to run. A
 * read-only file is a copy of a row, and a writable one is a kernel that no database has yet.
 */
#pragma once

#include "catalog/query.h"
#include "kdb/run/config.h"

#define CACHE_DIRECTORY ".miopen/cache"
#define CACHE_COPY_MODE 0444

/*
 * Brings the cache in `config->files` up to date, under the state directory's lock. Unless the
 * catalog is `complete`, no copy is deleted: it may be of a database that was left out.
 */
bool cache_serve(const struct run_config *config, struct catalog *catalog, bool complete,
                 struct error *err);

struct cache_file {
    int directory;
    const char *path;
    const char *arch, *md5, *name; /* the last three parts of `path` */
    bool is_copy;
};

/* Visits each kernel's file in the cache of `files`, and deletes the links there. */
typedef bool cache_visitor(void *context, const struct cache_file *file, struct error *err);
bool cache_walk(const char *files, cache_visitor *visit, void *context, struct error *err);
