/*
 * The catalog's state, in three parts that each have a lock. A file of this folder uses only those
 * before it: keys, entry, private_key, cache, layer, row, load, stack, adopt, user, refresh, watch,
 * content, catalog, query, transaction, edit.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"
#include "catalog/cache.h"
#include "catalog/stack.h"
#include "source/userdb.h"

struct watcher {
    pthread_t thread;
    pthread_cond_t wake;
    bool running;
    int64_t checkpoint_at; /* when our commits are due for a checkpoint, or 0 */

    /* Under the write lock, for the current burst of commits. */
    int64_t committed_at, budget, pause;
};

struct catalog {
    bool read_only, shared, salvage, frozen, no_wait;
    unsigned cu;
    struct lock wake_lock;
    atomic_bool dormant;
    struct vector sysdb;
    int64_t loading_mtime; /* while the catalog opens, that of the store being read; else 0 */

    struct lock lock;
    struct entry *root;
    struct table entries, args, names;
    struct arena keys;                   /* the args and names that are not counted */
    TAILQ_HEAD(, key_count) unused_keys; /* longest unused first */
    size_t unused_key_bytes;
    struct vector archs;
    uint64_t next_serial;
    struct cache cache;
    SLIST_HEAD(, layer) dead_layers;
    struct catalog_stats stats;
    char *user_directory;
    entry_observer *observer;
    void *observer_context;
    struct watcher watcher;

    struct lock write_lock;
    struct userdb *userdb; /* or NULL */
    struct stack user;
    struct md5 user_names; /* of its files, when its layers were last chosen */
    atomic_bool must_choose;
    atomic_bool user_reshaped; /* since SOURCE was last synced */

    /* Its holder never waits for the write lock, so no user database delays a system kernel. */
    struct lock refresh_lock;
    struct source *source;
    struct stack system;
};

static inline bool catalog_is_opening(const struct catalog *catalog)
{
    return catalog->loading_mtime != 0;
}

/* The user's layers, then the others, then NULL. Under the catalog's lock. */
static inline const struct layer *catalog_layer(const struct catalog *catalog, size_t index)
{
    const struct vector *user = &catalog->user.layers, *system = &catalog->system.layers;
    if (index < user->count)
        return user->items[index];
    return index - user->count < system->count ? system->items[index - user->count] : NULL;
}

/* keys.c and entry.c; under the catalog's lock */

bool keys_init(struct catalog *catalog, struct error *err);
void keys_free(struct catalog *catalog);
void name_ref(const struct kernel_name *name);
void name_unref(struct catalog *catalog, const struct kernel_name *name);

/* Frees the keys that have been unused longest. It needs the write lock too. */
void keys_trim(struct catalog *catalog);

bool entries_init(struct catalog *catalog, struct error *err);
void entries_free(struct catalog *catalog);

/* refresh.c */

/* Under the write lock. It waits for no other program. `thorough` is as for stack_scan. */
void refresh_user(struct catalog *catalog, bool thorough);

/* Under the refresh lock. */
bool refresh_system(struct catalog *catalog, bool urgent, struct error *err);

/* The first reading of both stacks. No other thread uses them meanwhile. */
bool refresh_first(struct catalog *catalog, struct error *err);

/* watch.c; under the write lock */

/* Sees to a checkpoint. With `may_sync`, it may do that at once. */
void watch_after_commit(struct catalog *catalog, struct layer *layer, bool may_sync);
