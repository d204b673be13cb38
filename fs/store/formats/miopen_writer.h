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
