/*
 * Follows what other programs do, by polling. inotify would miss other machines, and would report
 * a WAL commit before it can be read; a look costs a few stat calls.
 */
#include "catalog/internal.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/thread.h"
#include "store/sqlite/writer.h"

#define POLL_INTERVAL (250 * MILLISECOND)
#define QUIET_TIME SECOND
#define LOOKS_MAX 8

/* A reader that waits this long for a refresh may be what the refresh is waiting for. */
#define REFRESH_WAIT (5 * SECOND)

static bool is_in_userdb(const struct catalog *catalog, const struct source_file *file)
{
    const struct vector *files = catalog->userdb ? userdb_files(catalog->userdb) : NULL;
    for (size_t i = 0; files && i < files->count; i++)
        if (source_is_same_file(files->items[i], file->real, &file->stamp))
            return true;
    return false;
}

/* Syncs userdb, and lists the rest of SOURCE in `files` if `needed`, which it may also set. */
static bool refresh_user(struct catalog *catalog, bool *needed, struct vector *files,
                         struct error *err)
{
    GUARD(&catalog->write_lock);
    bool synced = catalog->loading_mtime || user_sync(catalog, err);
    stack_scan(catalog, &catalog->user);
    *needed |= catalog->user_reshaped;
    catalog->user_reshaped = false;
    const struct vector *all = source_files(catalog->source);
    for (size_t i = 0; i < all->count && synced && *needed; i++)
        synced = is_in_userdb(catalog, all->items[i]) || vector_add(files, all->items[i], err);
    return synced;
}

static bool look_once(struct catalog *catalog, bool urgent, bool *changed, struct error *err)
{
    catalog->system.doubtful = false;
    /* SOURCE is listed first, so any file of userdb in it is known as such by the time it counts.
     */
    *changed = source_refresh(catalog->source, urgent);
    bool needed = *changed || stack_needs_sync(&catalog->system);
    AUTO(vector_free) struct vector files = {0};
    if (!refresh_user(catalog, &needed, &files, err)) {
        catalog->system.unsettled = true;
        return false;
    }
    if (needed && !stack_sync(catalog, &catalog->system, &files, &(bool){false}, err))
        return false;
    stack_scan(catalog, &catalog->system);
    return true;
}

bool refresh_stacks(struct catalog *catalog, bool urgent, struct error *err)
{
    /* The first listing of all has no earlier one to show that packs are being folded. */
    bool again = true, opening = catalog->loading_mtime != 0;
    for (unsigned looks = 0; again && looks < LOOKS_MAX; looks++) {
        bool changed;
        if (!look_once(catalog, urgent || looks > 0, &changed, err))
            return false;
        again = (changed && catalog->system.doubtful) || (opening && looks == 0);
    }
    return true;
}

void catalog_refresh(struct catalog *catalog, bool urgent)
{
    struct timespec deadline = clock_to_timespec(clock_wall() + REFRESH_WAIT);
    if (pthread_mutex_timedlock(&catalog->refresh_lock.mutex, &deadline) != 0)
        return;
    struct error ignored; /* Only memory can be lacking, and the next refresh tries again. */
    refresh_stacks(catalog, urgent, &ignored);
    lock_release(&catalog->refresh_lock);
}

static void tidy_user_databases(struct catalog *catalog)
{
    GUARD(&catalog->write_lock);
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        const struct layer *layer = catalog->user.layers.items[i];
        if (layer->chosen && !layer->problem && clock_steady() - layer->edited_at > QUIET_TIME)
            store_tidy(layer->store);
    }
}

static bool wait_for_next_look(struct catalog *catalog)
{
    int64_t next = clock_steady() + POLL_INTERVAL;
    GUARD(&catalog->lock);
    cache_sweep(&catalog->cache);
    while (catalog->watching && lock_wait_until(&catalog->stop_watching, &catalog->lock, next))
        continue;
    return catalog->watching;
}

static void *watch(void *context)
{
    struct catalog *catalog = context;
    while (wait_for_next_look(catalog)) {
        catalog_refresh(catalog, false);
        tidy_user_databases(catalog);
    }
    return NULL;
}

bool catalog_start_watching(struct catalog *catalog, struct error *err)
{
    GUARD(&catalog->lock);
    catalog->watching = thread_start(&catalog->watcher, "watch", watch, catalog, err);
    return catalog->watching;
}

void catalog_stop_watching(struct catalog *catalog)
{
    {
        GUARD(&catalog->lock);
        if (!catalog->watching)
            return;
        catalog->watching = false;
        pthread_cond_signal(&catalog->stop_watching);
    }
    pthread_join(catalog->watcher, NULL);
}
