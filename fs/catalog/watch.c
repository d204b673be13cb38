/*
 * Follows what other programs do, by polling. inotify would miss other machines, and would report
 * a WAL commit before it can be read; a poll costs a few stat calls.
 */
#include "catalog/watch.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "catalog/internal.h"
#include "store/sqlite/writer.h"

#define POLL_INTERVAL (250 * MILLISECOND)

/*
 * A copy of the database file lacks the rows in its WAL, but a checkpoint syncs twice. So a burst
 * of saves is checkpointed before each returns only until that has cost INLINE_BUDGET, and the rest
 * once writes pause. Other programs' commits are checkpointed after QUIET_TIME.
 */
#define INLINE_BUDGET (10 * MILLISECOND)
#define PAUSE_STEP (50 * MILLISECOND)
#define QUIET_TIME SECOND

/* It refreshes first: a WAL must not be applied to a file that was copied into place meanwhile. */
static bool checkpoint_if_quiet_for(struct catalog *catalog, int64_t quiet)
{
    GUARD(&catalog->write_lock);
    refresh_user(catalog, false);
    bool complete = true;
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        const struct layer *layer = catalog->user.layers.items[i];
        if ((layer->chosen || layer->edited_at) && !layer->problem &&
            clock_steady() - layer->edited_at >= quiet)
            complete &= store_checkpoint(layer->store);
    }
    lock_take(&catalog->lock);
    keys_trim(catalog);
    lock_release(&catalog->lock);
    return complete;
}

bool catalog_checkpoint(struct catalog *catalog)
{
    return catalog->dormant || checkpoint_if_quiet_for(catalog, 0);
}

void catalog_refresh(struct catalog *catalog, bool urgent)
{
    checkpoint_if_quiet_for(catalog, QUIET_TIME);
    STORE_NO_WAIT;
    struct error ignored; /* Only memory can be lacking, and the next refresh tries again. */
    lock_take(&catalog->refresh_lock);
    refresh_system(catalog, urgent, &ignored);
    lock_release(&catalog->refresh_lock);
    layers_close_dead(catalog);
}

void watch_after_commit(struct catalog *catalog, struct layer *layer, bool may_sync)
{
    struct watcher *watcher = &catalog->watcher;
    int64_t start = clock_steady();
    if (start - watcher->committed_at > QUIET_TIME) {
        watcher->budget = INLINE_BUDGET;
        watcher->pause = 0;
    }
    bool done = may_sync && watcher->budget > 0 && store_checkpoint(layer->store);
    watcher->committed_at = clock_steady();
    watcher->budget -= watcher->committed_at - start;
    if (done)
        return;
    GUARD(&catalog->lock);
    if (!watcher->checkpoint_at) {
        /* It grows with each checkpoint in a burst, until it outlasts the gaps between writes. */
        watcher->pause += watcher->pause < POLL_INTERVAL ? PAUSE_STEP : 0;
        pthread_cond_signal(&watcher->wake);
    }
    watcher->checkpoint_at = watcher->committed_at + watcher->pause;
}

static void *watch(void *context)
{
    struct catalog *catalog = context;
    struct watcher *watcher = &catalog->watcher;
    GUARD(&catalog->lock);
    for (int64_t poll_at = clock_steady() + POLL_INTERVAL; watcher->running;) {
        bool polls = !watcher->checkpoint_at || poll_at < watcher->checkpoint_at;
        int64_t due = polls ? poll_at : watcher->checkpoint_at;
        if (clock_steady() < due) {
            lock_wait_until(&watcher->wake, &catalog->lock, due);
        } else if (polls) {
            cache_sweep(&catalog->cache);
            lock_release(&catalog->lock);
            catalog_refresh(catalog, false);
            lock_take(&catalog->lock);
            poll_at = clock_steady() + POLL_INTERVAL;
        } else {
            watcher->checkpoint_at = 0;
            lock_release(&catalog->lock);
            catalog_checkpoint(catalog);
            lock_take(&catalog->lock);
        }
    }
    return NULL;
}

static bool start_thread(struct catalog *catalog, struct error *err)
{
    GUARD(&catalog->lock);
    catalog->watcher.running = thread_start(&catalog->watcher.thread, "watch", watch, catalog, err);
    return catalog->watcher.running;
}

bool catalog_start_watching(struct catalog *catalog, struct error *err)
{
    return catalog->dormant || start_thread(catalog, err);
}

void catalog_wake(struct catalog *catalog)
{
    if (!catalog->dormant)
        return;
    GUARD(&catalog->wake_lock);
    struct error err;
    if (catalog->dormant && !refresh_first(catalog, &err))
        log_warning("%s", error_message(&err).text);
    if (atomic_exchange(&catalog->dormant, false) && !start_thread(catalog, &err))
        log_warning("%s", error_message(&err).text);
}

void catalog_stop_watching(struct catalog *catalog)
{
    {
        GUARD(&catalog->lock);
        if (!catalog->watcher.running)
            return;
        catalog->watcher.running = false;
        pthread_cond_signal(&catalog->watcher.wake);
    }
    pthread_join(catalog->watcher.thread, NULL);
}
