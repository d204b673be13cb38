/*
 * Follows what other programs do, by polling. inotify would miss other machines, and would report
 * a WAL commit before it can be read; a poll costs a few stat calls.
 */
#include "catalog/watch.h"

#include "base/clock.h"
#include "base/thread.h"
#include "catalog/internal.h"
#include "store/sqlite/writer.h"

#define POLL_INTERVAL (250 * MILLISECOND)

/* A checkpoint follows our own commits after a pause, and other programs' after QUIET_TIME. */
#define PAUSE_MIN MILLISECOND
#define QUIET_TIME SECOND

/* It refreshes first: a WAL must not be applied to a file that was copied into place meanwhile. */
static bool checkpoint_if_quiet_for(struct catalog *catalog, int64_t quiet)
{
    GUARD(&catalog->write_lock);
    refresh_user(catalog);
    bool complete = true;
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        const struct layer *layer = catalog->user.layers.items[i];
        if (layer->chosen && !layer->problem && clock_steady() - layer->edited_at >= quiet)
            complete &= store_checkpoint(layer->store);
    }
    lock_take(&catalog->lock);
    keys_trim(catalog);
    lock_release(&catalog->lock);
    return complete;
}

bool catalog_checkpoint(struct catalog *catalog)
{
    return checkpoint_if_quiet_for(catalog, 0);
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

/*
 * A checkpoint syncs twice, which would slow a bulk copy. So the pause doubles with each one that
 * more writes follow, until it is longer than the gaps between them.
 */
void watch_schedule_checkpoint(struct catalog *catalog)
{
    struct watcher *watcher = &catalog->watcher;
    int64_t now = clock_steady();
    if (!watcher->checkpoint_at) {
        if (!watcher->pause || now - watcher->checkpointed_at > POLL_INTERVAL)
            watcher->pause = PAUSE_MIN;
        else if (watcher->pause < POLL_INTERVAL)
            watcher->pause *= 2;
        pthread_cond_signal(&watcher->wake);
    }
    watcher->checkpoint_at = now + watcher->pause;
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
            watcher->checkpointed_at = INT64_MAX;
            lock_release(&catalog->lock);
            catalog_checkpoint(catalog);
            lock_take(&catalog->lock);
            watcher->checkpointed_at = clock_steady();
        }
    }
    return NULL;
}

bool catalog_start_watching(struct catalog *catalog, struct error *err)
{
    GUARD(&catalog->lock);
    catalog->watcher.running = thread_start(&catalog->watcher.thread, "watch", watch, catalog, err);
    return catalog->watcher.running;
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
