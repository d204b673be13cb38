/*
 * Writes a new system store that stock MIOpen loads: its exact schema, no WAL, bzip2 or raw blobs.
 * The file appears whole or not at all. One thread at a time. Every error names the file.
 */
#pragma once

#include "store/sqlite/newfile.h"
#include "store/types.h"

struct miopen_writer;

/* Nothing happens at the path until miopen_writer_finish. */
struct miopen_writer *miopen_writer_begin(struct newfile_place place, struct error *err);

/* The blob is bzip2 or raw, and hashed. A key that is there already is replaced. */
bool miopen_writer_add(struct miopen_writer *writer, struct span name, struct span args,
                       const struct blob *blob, struct error *err);

/* How many keys it has. */
bool miopen_writer_count(struct miopen_writer *writer, size_t *count, struct error *err);

/* Optional: see newfile_seal. */
bool miopen_writer_seal(struct miopen_writer *writer, struct error *err);

/* Syncs the file, and puts it in the place of any other at the path. */
bool miopen_writer_finish(struct miopen_writer *writer, struct error *err);

/* Deletes what was not finished. NULL is allowed. */
void miopen_writer_close(struct miopen_writer *writer);

static inline void cleanup_miopen_writer(struct miopen_writer **writer)
{
    miopen_writer_close(*writer);
}

/* Whether MIOpen can open this store's file as a system store, wherever it lies. */
bool store_is_plain(const struct store *store);

/* The former names, until their users have moved. */
#define export miopen_writer
#define export_begin(path, err) export_begin_as(path, (struct file_rights){0}, err)
#define export_begin_as(path, rights, err)                                                         \
    miopen_writer_begin((struct newfile_place){AT_FDCWD, path, rights}, err)
#define export_add miopen_writer_add
#define export_count miopen_writer_count
#define export_seal miopen_writer_seal
#define export_finish miopen_writer_finish
#define export_close miopen_writer_close
#define cleanup_export cleanup_miopen_writer
