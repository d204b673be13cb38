/*
 * One transaction on an arch's user database, and the same change to the catalog:
 *
 *   edit_open, edit_begin, any of edit_put, edit_move and edit_remove, edit_commit, edit_publish
 *
 * The keys that it changes leave the companions (source/userdb.h), after its own commit.
 *
 * An open edit has the write lock, so no other edit runs and the user's rows stay as they are.
 * Only edit_publish wants the catalog's lock held; the others must be called without it.
 * Nothing in catalog/content.h may be called while an edit is open.
 */
#pragma once

#include "base/vector.h"
#include "catalog/row.h"

struct edit {
    struct catalog *catalog;
    struct layer *layer;
    struct vector companions; /* the arch's, each in a transaction that only deletes */
    struct vector steps;
};

/* Hold it as AUTO(edit_close), which undoes whatever was not committed. */
struct edit edit_open(struct catalog *catalog);
void edit_close(struct edit *edit);

/* Takes in the rows that other programs have saved. A plain edit_put does not need that. */
void edit_catch_up(struct edit *edit);

/*
 * These two serve the creation of a file, during which the kernel holds up lookups in its
 * directory, so they do not wait for another edit.
 *
 * The first fails if it is clear already that `arch` cannot be written, and makes no file. The
 * second takes a CU count from a program on the GPU, which only `cu=` outranks. The first count
 * holds.
 */
bool edit_may_write(struct catalog *catalog, const struct arch *arch, struct error *err);
void edit_report_cu(struct catalog *catalog, struct arch *arch, unsigned cu);

/* When a writer that starts now gives up waiting for another program's lock. */
int64_t edit_deadline(void);

/*
 * Makes the database if need be, and takes its lock. While it waits for that, it lets other edits
 * run, so read the catalog afterwards. A signal ends the wait. A `durable` commit survives a power
 * cut.
 */
bool edit_begin(struct edit *edit, struct arch *arch, bool durable, int64_t deadline,
                struct error *err);

/*
 * These two store a file as live, draft or plain, as its path and its hint decide, and return
 * the row, which the edit owns. The first takes the blob's bytes. The second moves a user's row
 * that is on top of its entry, with all of the user's rows beneath it; `to` may be that same entry.
 * `by_hand` is as for blob_encode.
 */
struct row *edit_put(struct edit *edit, struct entry *to, struct blob *blob,
                     const struct key_hint *hint, struct error *err);
struct row *edit_move(struct edit *edit, struct row *from, struct entry *to,
                      const struct key_hint *hint, bool by_hand, struct error *err);

/* Deletes the user's rows at `entry`. */
bool edit_remove(struct edit *edit, struct entry *entry, struct error *err);

bool edit_commit(struct edit *edit, struct error *err);

/* After a failure: whether the database was deleted or replaced, so that a new edit may work. */
bool edit_db_was_replaced(struct edit *edit);

/*
 * Cannot fail. An entry that got a row keeps its `meta`, unless it was absent, and after edit_put
 * it is no longer unsaved. The observer gets `actor`.
 */
void edit_publish(struct edit *edit, const void *actor);

/* Makes what was committed for `arch` survive a power cut. Needs no edit_begin. */
bool edit_sync(struct edit *edit, const struct arch *arch, struct error *err);
