/*
 * A row's size and bytes. These functions do I/O, and may refresh the row's store: the caller has a
 * reference to the row, no open edit, and unless a comment says otherwise, not the catalog's lock.
 *
 * ESTALE means that the row is gone for good, and the catalog has caught up with that. They wait up
 * to 5 s for another program's lock, or under STORE_NO_WAIT for a moment, and then fail with EBUSY.
 * A signal ends any wait with EINTR.
 */
#pragma once

#include "catalog/row.h"

/* Sets `row->info`. Damage is no failure here: it shows when the row is loaded. */
bool row_measure(struct catalog *catalog, struct row *row, struct error *err);

/* The same, and if a program might replace the row, caches a copy: of a small or a held one. */
bool row_prepare(struct catalog *catalog, struct row *row, struct error *err);

/*
 * The row's object, decoded and checked, once however many threads ask. Damage is EIO, and has its
 * text only the first time, so that it is logged once. A lock is EIO too, but for STORE_NO_WAIT.
 */
struct content *row_load(struct catalog *catalog, struct row *row, struct error *err);

/* For read-ahead: NULL if the object is larger than `size_max` or cannot be had. Logs nothing. */
struct content *row_load_ahead(struct catalog *catalog, struct row *row, size_t size_max);

/*
 * Whether the row's `object` fits the XNACK mode of its arch. A misfit is served to MIOpen in no
 * view from then on, and the log names the first of each store.
 */
bool row_fits(struct catalog *catalog, struct row *row, struct span object);

/* Loads the object to find that out, if need be. One that cannot be had now stays unexamined. */
void row_examine(struct catalog *catalog, struct row *row);

struct span content_bytes(const struct content *content);

/* `spent` says that the bytes will probably not be asked for again. NULL is allowed. */
void content_release(struct catalog *catalog, struct content *content, bool spent);

/* The row as its store has it, past the cache, and decoded too unless `object` is NULL. */
bool row_fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct buffer *object,
               struct error *err);

/*
 * Reads whichever row stands for a file, although programs replace rows. Call it under the
 * catalog's lock. `choose` runs under the lock and `read` without it, both again if the choice went
 * stale meanwhile. On success `choose` now gives NULL, or a row with the bytes that `read` saw
 * last.
 */
typedef struct row *row_chooser(void *context);
typedef bool row_reader_fn(void *context, struct row *row, struct error *err);
bool row_read_current(struct catalog *catalog, row_chooser *choose, row_reader_fn *read,
                      void *context, struct error *err);
