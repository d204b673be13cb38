/*
 * A row's size and bytes. These functions do I/O: the caller has a reference to the row, and holds
 * no lock. ESTALE means that the row is gone for good, and the catalog has caught up with that.
 */
#pragma once

#include "catalog/catalog.h"

/* Sets `row->info`. Damage is no failure here: it shows when the row is loaded. */
bool row_measure(struct catalog *catalog, struct row *row, struct error *err);

/* The same, before an open: a small row that may be replaced is fetched too, to be there then. */
bool row_prepare(struct catalog *catalog, struct row *row, struct error *err);

/*
 * The row's object, decoded and checked, once however many threads ask. Damage is EIO, and has its
 * text only the first time, so that it is logged once.
 */
struct content *row_load(struct catalog *catalog, struct row *row, struct error *err);

/* For a guess: NULL if the object is larger than `size_max` or cannot be had, and nothing is said.
 */
struct content *row_load_ahead(struct catalog *catalog, struct row *row, size_t size_max);

struct span content_bytes(const struct content *content);

/* `spent` says that the bytes will probably not be asked for again. NULL is allowed. */
void content_release(struct catalog *catalog, struct content *content, bool spent);

/* The row as its store has it, past the cache. The caller frees the blob. */
bool row_fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct error *err);

/* The same, and decoded by the store that had it, which is another if the row's own is gone. */
bool row_fetch_object(struct catalog *catalog, struct row *row, struct blob *blob,
                      struct buffer *object, struct error *err);

/* Fetches a copy of a held row if another program might replace it, as far as memory allows. */
bool row_secure(struct catalog *catalog, struct row *row, struct error *err);

/* A held row's content stays in memory. Unlike the rest, these two need the catalog's lock. */
void row_hold(struct catalog *catalog, struct row *row);
void row_release(struct catalog *catalog, struct row *row);
