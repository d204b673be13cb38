/*
 * What the files of this folder share.
 *
 * Locks are taken in this order: `refresh_lock`, `write_lock`, `lock`.
 */
#pragma once

#include "base/arena.h"
#include "base/lock.h"
#include "base/table.h"
#include "catalog/catalog.h"
#include "source/userdb.h"

/* One store as it was opened. A replaced file gets a new layer. */
struct layer {
    char *path, *real;   /* fixed */
    struct store *store; /* fixed; NULL if the file cannot be used */
    off_t size;          /* fixed */
    bool user;           /* fixed: it lies in userdb */
    bool changeable;     /* fixed: programs replace its rows in place */

    /* Under the catalog's lock. */
    LIST_HEAD(, row) rows;
    unsigned references;
    size_t rank;  /* lower wins, among user layers or among the others */
    bool chosen;  /* its arch's user database, which outranks all */
    bool leaving; /* about to be dropped; its rank means nothing */

    /* Under the lock of its stack. */
    struct stamp stamp;
    struct target target; /* no arch if each row has its own, or nothing tells yet */
    char *problem;        /* why it cannot be read or written, or NULL */
    int problem_code;
    bool retry;              /* the problem may pass without the file changing */
    bool blank;              /* a user database that has no schema yet */
    unsigned absences;       /* for a pack, how many listings in a row have lacked it */
    bool needs_scan;         /* its rows may differ from the store's */
    int64_t edited_at;       /* on the steady clock */
    struct arch *shown_arch; /* whose directory it keeps present */
    size_t skipped;          /* rows that have no path */
};

/* The layers from one list of files, in that list's order. */
struct stack {
    struct vector layers; /* changed under the stack's lock and the catalog's */
    bool user;
    bool unsettled; /* something failed, and is to be tried again */
    bool doubtful;  /* packs were going during the last sync, so its listing may have missed one */
};

struct cache {
    TAILQ_HEAD(content_list, content) fresh, spent; /* longest unused first */
    size_t limit, bytes, pinned_bytes, spent_bytes;
    pthread_cond_t loaded;
};

struct catalog {
    bool read_only, salvage;
    unsigned cu;
    struct vector sysdb;

    struct lock lock;
    struct entry *root;
    struct table entries, args, names;
    struct arena keys; /* all that is in `args` and `names` */
    struct vector archs;
    uint64_t next_serial;
    int64_t loading_mtime; /* while the catalog opens, that of the store being read; else 0 */
    struct cache cache;
    struct catalog_stats stats;
    char *user_directory;
    catalog_observer *observer;
    void *observer_context;

    struct lock write_lock;
    struct userdb *userdb; /* or NULL */
    struct stack user;
    struct md5 user_names; /* of its files, when its layers were last chosen */
    bool must_choose;
    bool user_reshaped; /* since SOURCE was last synced */

    struct lock refresh_lock;
    struct source *source;
    struct stack system;

    pthread_t watcher;
    pthread_cond_t stop_watching; /* with `lock` */
    bool watching;
};

/* keys.c and entry.c */

bool keys_init(struct catalog *catalog, struct error *err);
void keys_free(struct catalog *catalog);
bool entries_init(struct catalog *catalog, struct error *err);
void entries_free(struct catalog *catalog);

/* Makes the root's child for a new arch, which keeps the reference. */
struct entry *entry_make_arch(struct catalog *catalog, struct arch *arch, struct error *err);

/* row.c; all under the catalog's lock */

/* An unlisted row with one reference. It takes `private_key`, also when it fails. */
struct row *row_new(struct entry *entry, struct layer *layer, int64_t id,
                    struct private_key *private_key, struct error *err);

bool row_outranks(const struct row *row, const struct row *other);

/* The entry's list has a reference of its own. Follow these with rows_changed. */
void row_list(struct row *row);
void row_unlist(struct catalog *catalog, struct row *row);

/*
 * Takes a reference to what was on top before, or NULL. If the file was `replaced`, rather than
 * written, new bytes get a new inode number and mtime.
 */
void rows_changed(struct catalog *catalog, struct entry *entry, struct row *before, bool replaced);

/* row_unlist and rows_changed in one. */
void row_remove(struct catalog *catalog, struct row *row);

/* Records what the store said. NULL `info` mean that it is damaged. */
void row_set_info(struct row *row, const struct object_info *info);

/* The row's key in its store; the name may be built in `scratch`. */
bool row_key(struct catalog *catalog, const struct row *row, struct store_key *key,
             struct buffer *scratch, struct error *err);

/* Whether a failure to read a row will last as long as the row does. */
static inline bool is_damage(const struct error *err)
{
    return err->code == EIO && err->cause != CAUSE_UNREADABLE;
}

/* layer.c */

/* Opens a file. One that cannot be used gives a layer with no store, and fills `err`. */
struct layer *layer_open(struct catalog *catalog, const struct source_file *file, bool user,
                         struct error *err);
void layer_set_problem(struct layer *layer, const struct error *err);

/* Under the catalog's lock. */
void layer_unref(struct layer *layer);

/* These take the catalog's lock. */
void layer_choose(struct catalog *catalog, struct layer *layer, bool chosen);
void layer_drop(struct catalog *catalog, struct layer *layer);

/* load.c */

/* Makes the layer's rows match its store's. Damage is a warning, not a failure. */
bool layer_scan(struct catalog *catalog, struct layer *layer, struct error *err);

/* stack.c; under the stack's lock */

/*
 * Makes the stack match `files`, and sets `reshaped` if a layer came or went. While the catalog
 * opens, a named file that cannot be used is a failure; otherwise it is a warning.
 */
bool stack_sync(struct catalog *catalog, struct stack *stack, const struct vector *files,
                bool *reshaped, struct error *err);

/* Scans the layers that need it. */
void stack_scan(struct catalog *catalog, struct stack *stack);

/* Whether stack_sync has work even though no file's stamp changed. */
bool stack_needs_sync(const struct stack *stack);
void stack_free(struct catalog *catalog, struct stack *stack);

/* user.c; under the write lock */

/* Follows the files in userdb, but leaves changed layers for stack_scan. */
bool user_sync(struct catalog *catalog, struct error *err);

/* The layer that takes `arch`'s writes, made if need be. EBUSY means "try again". */
struct layer *user_layer(struct catalog *catalog, const struct arch *arch, struct error *err);

bool user_may_write(struct catalog *catalog, const struct arch *arch, struct error *err);

/* The arch's user database if there is one yet, or NULL. */
struct layer *user_chosen_layer(const struct catalog *catalog, const char *arch);

/* The user layer that is the same file, or NULL. */
struct layer *user_layer_of_file(const struct catalog *catalog, const struct source_file *file);

/* watch.c; under the refresh lock */

bool refresh_stacks(struct catalog *catalog, bool urgent, struct error *err);

/* adopt.c; under the write lock */

/* Moves all rows of `from` into `to`, and deletes its file. */
bool adopt_rows(struct layer *from, struct layer *to, struct error *err);

/* cache.c; under the catalog's lock */

/* An object, as it is stored or decoded. It is immutable, and outlives eviction by reference. */
struct content {
    struct blob blob;
    bool decoded;
    struct row *row;           /* NULL once evicted */
    struct content_list *list; /* NULL while pinned or evicted */
    TAILQ_ENTRY(content) in_list;
    unsigned references;
    int64_t used_at;
};

void cache_init(struct cache *cache, size_t limit);

/* Takes the blob's bytes, also when it fails. The result has one reference. */
struct content *content_new(struct blob *blob, bool decoded, struct error *err);
void content_unref(struct content *content);

/* Makes `content` the row's, in place of any other. Spent content goes first, and soon. */
void cache_put(struct cache *cache, struct row *row, struct content *content, bool spent);
void cache_evict(struct cache *cache, struct content *content);

/* Whether an object of this size could be pinned now. */
bool cache_can_pin(const struct cache *cache, size_t size);

/* Evicts what was spent, or is over the limit, and has been unused for a while. */
void cache_sweep(struct cache *cache);
