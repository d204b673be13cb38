/*
 * A row's size and bytes. These functions do I/O: the caller has a reference to the row, and holds
 * no lock. ESTALE means that the row is gone for good, and the catalog has caught up with that.
 */
#pragma once

#include "catalog/catalog.h"

/* Sets `row->facts`. Damage is no failure here: it shows when the row is loaded. */
bool row_measure(struct catalog *catalog, struct row *row, struct error *err);

/*
 * The row's object, decoded and checked, once however many threads ask. Damage is EIO, and has its
 * text only the first time, so that it is logged once.
 */
struct content *row_load(struct catalog *catalog, struct row *row, struct error *err);

struct span content_bytes(const struct content *content);

/* `spent` says that the bytes will probably not be asked for again. NULL is allowed. */
void content_release(struct catalog *catalog, struct content *content, bool spent);

/* The row as its store has it, past the cache. The caller frees the blob. */
bool row_fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct error *err);

/*
 * Keeps a copy of a row that another program might replace, as far as memory allows. The second
 * ends that, and needs the catalog's lock.
 */
bool row_hold(struct catalog *catalog, struct row *row, struct error *err);
void row_release(struct catalog *catalog, struct row *row);
