/* A layer is one store as it was opened, with its rows. A replaced file gets a new layer. */
#pragma once

#include "catalog/row.h"
#include "source/source.h"

#include <stdatomic.h>

struct layer {
    char *path, *real;   /* fixed */
    struct store *store; /* fixed; NULL if the file cannot be used */
    struct stamp stamp;  /* fixed */
    bool user;           /* fixed: it lies in userdb */
    bool companion;      /* fixed: a user layer, as in userdb_is_companion */
    bool changeable;     /* fixed: programs replace its rows in place */
    bool replaceable;    /* fixed: see source_file */
    bool published;      /* fixed: likewise */
    atomic_bool missed;  /* a reader went without one of its rows rather than wait */

    /* Under the catalog's lock. */
    LIST_HEAD(, row) rows;
    SLIST_ENTRY(layer) in_dead;
    unsigned references;
    struct audience audience;
    size_t rank;     /* lower wins, among user layers or among the others */
    bool chosen;     /* its arch's user database, which outranks all */
    bool to_move;    /* its rows are still to be moved into that one, and a writer waits for it */
    bool has_misfit; /* the log has said so */
    bool leaving;    /* about to be dropped; its rank means nothing */

    /* Under the lock of its stack. */
    struct target target; /* no arch if each row has its own, or nothing tells yet */
    char *problem;        /* why it cannot be read or written, or NULL */
    int problem_code;
    enum cause problem_cause;
    bool retry;              /* the problem may pass without the file changing */
    bool blank;              /* a user database that has no schema yet */
    bool awaited;            /* a user database that is left out until it is ready */
    bool locked;             /* the last try to scan or reopen it met another program's lock */
    bool needs_scan;         /* its rows may differ from the store's */
    int64_t last_id;         /* the highest that a scan has met */
    int64_t scan_time;       /* that the last whole scan took */
    int64_t scan_due;        /* of a whole one, while only new rows have been scanned; else 0 */
    unsigned absences;       /* if it is replaceable, how many listings in a row have lacked it */
    int64_t edited_at;       /* on the steady clock */
    int64_t audience_due;    /* when to check it again, on the same clock */
    struct arch *shown_arch; /* whose directory it keeps present */
    size_t skipped;          /* rows that have no path */
};

/* layer.c */

/* Opens a file. One that cannot be used gives a layer with no store, and fills `err`. */
struct layer *layer_open(struct catalog *catalog, const struct source_file *file, bool user,
                         struct error *err);
void layer_set_problem(struct layer *layer, const struct error *err);

/* Closing a store is I/O, so the first, under the catalog's lock, leaves that to the second. */
void layer_unref(struct catalog *catalog, struct layer *layer);
void layers_close_dead(struct catalog *catalog);

/* row.c; under the catalog's lock */

/* An unlisted row with one reference. It takes `private_key`, also when it fails. */
struct row *row_new(struct catalog *catalog, struct entry *entry, struct layer *layer, int64_t id,
                    struct private_key *private_key, struct error *err);

bool row_outranks(const struct row *row, const struct row *other);

/* The entry's list has a reference of its own. Follow these with rows_changed. */
void row_list(struct row *row);
void row_unlist(struct catalog *catalog, struct row *row);

/*
 * Takes a reference to what was on top before, or NULL. If the file was `replaced`, rather than
 * written, new bytes get a new inode number and mtime.
 */
void rows_changed(struct catalog *catalog, struct entry *entry, struct row *before, bool replaced,
                  const void *actor);

/* Those three in one, for what another program did. Either row may be NULL, or both the same. */
void row_replace(struct catalog *catalog, struct row *old, struct row *new);

/* Records what the store said. A NULL `info` means that the row is damaged. */
void row_set_info(struct row *row, const struct object_info *info);

/* The row's key in its store; the name may be built in `scratch`. */
bool row_key(struct catalog *catalog, const struct row *row, struct store_key *key,
             struct buffer *scratch, struct error *err);

/* Without the lock. Straight from the store, with no refresh, so it is safe within an edit. */
bool row_read_once(struct catalog *catalog, const struct row *row, bool with_bytes,
                   struct blob *blob, struct error *err);

/* load.c; under the lock of the layer's stack */

/* Makes the layer's rows match its store's. Damage is a warning, not a failure. */
bool layer_scan(struct catalog *catalog, struct layer *layer, struct error *err);

/*
 * Takes in a large store's new rows alone. False unless it has some, and they replace none, as with
 * MIOpen's saves. Whatever else was changed at the same time waits for `scan_due`.
 */
bool layer_scan_new(struct catalog *catalog, struct layer *layer);

void layer_choose(struct catalog *catalog, struct layer *layer, bool chosen);

/* Removes its rows, and drops the stack's reference. */
void layer_drop(struct catalog *catalog, struct layer *layer);
