/*
 * Writes a new system store that stock MIOpen loads: its exact schema, no WAL, bzip2 or raw blobs.
 * The file appears whole or not at all. One thread at a time. Every error names the file.
 */
#pragma once

#include "store/sqlite/newfile.h"
#include "store/store.h"

struct export;

/* Nothing happens to `path` itself until export_finish. */
struct export *export_begin(const char *path, struct error *err);
struct export *export_begin_as(const char *path, struct newfile_rights rights, struct error *err);

/* The blob is bzip2 or raw, and hashed. A key that is there already is replaced. */
bool export_add(struct export *export, struct span name, struct span args, const struct blob *blob,
                struct error *err);

/* How many keys it has. */
bool export_count(struct export *export, size_t *count, struct error *err);

/* Optional: see newfile_seal. */
bool export_seal(struct export *export, struct error *err);

/* Syncs the file, and puts it in the place of any other at the path. */
bool export_finish(struct export *export, struct error *err);

/* Deletes what was not finished. NULL is allowed. */
void export_close(struct export *export);

static inline void cleanup_export(struct export **export)
{
    export_close(*export);
}

/* Whether MIOpen can open this store's file as a system store, wherever it lies. */
bool store_is_plain(const struct store *store);
