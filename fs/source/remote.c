#include "source/remote.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/thread.h"
#include "source/interval.h"

#include <stdio.h>

#define TIMEOUT (15 * SECOND)
#define IDLE_TIME (10 * SECOND) /* after which the packs are closed, so deleted ones can go */
#define GLANCE (50 * MILLISECOND)
#define OPEN_MAX 64

enum stage {
    FREE,
    ASKED,
    ANSWERED
};

/* One request at a time. While it is ASKED, the thread alone touches it. */
static struct {
    struct lock lock;
    pthread_cond_t asked, changed;
    bool running, abandoned;
    enum stage stage;
    int64_t timeout, deadline;

    char remote[PATH_MAX], local[PATH_MAX], name[NAME_MAX + 1];
    int64_t id;
    bool found;
    struct blob blob;
    struct error err;
} desk = {LOCK_INITIALIZER(RANK_LEAF), PTHREAD_COND_INITIALIZER,
          .changed = PTHREAD_COND_INITIALIZER};

struct open_pack {
    char *path;
    struct store *store;
};

static void close_pack(struct open_pack *pack)
{
    store_close(STEAL(pack->store));
    free(STEAL(pack->path));
}

/* The list is in order of use, and this moves the pack to its front. */
static struct store *open_pack(struct open_pack packs[static OPEN_MAX], struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(desk.remote, desk.name), err);
    size_t at = 0;
    while (path && at < OPEN_MAX - 1 && packs[at].path && strcmp(packs[at].path, path) != 0)
        at++;
    struct open_pack pack = packs[at];
    memmove(packs + 1, packs, at * sizeof *packs);
    packs[0] = pack;
    if (!path || (pack.store && pack.path && strcmp(pack.path, path) == 0))
        return path ? pack.store : NULL;
    close_pack(packs);
    packs[0].store = store_snapshot(path, err);
    packs[0].path = STEAL(path);
    return packs[0].store;
}

static bool answer(struct open_pack packs[static OPEN_MAX], struct error *err)
{
    AUTO(blob_free) struct blob stored = {0};
    struct store *store = open_pack(packs, err);
    desk.blob = (struct blob){.checked = true};
    if (store && store_fetch(store, &(struct store_key){.id = desk.id}, &stored, err) &&
        store_decode_quickly(store, &stored, &desk.blob.bytes, err)) {
        desk.blob.info = stored.info;
        return true;
    }
    blob_free(&desk.blob);
    if (err->code != ENOENT && err->code != ESTALE)
        return false;
    store_close(STEAL(packs[0].store));
    return mirror_update((struct mirror){desk.remote, desk.local}, MIRROR_WHOLE, 0, NULL, err) &&
           refuse(err, ESTALE);
}

static void *work(void *context)
{
    struct open_pack packs[OPEN_MAX] = {0};
    lock_take(&desk.lock);
    for (int64_t until = clock_steady() + IDLE_TIME;
         desk.stage == ASKED || clock_steady() < until;) {
        if (desk.stage != ASKED) {
            lock_wait_until(&desk.asked, &desk.lock, until);
            continue;
        }
        lock_release(&desk.lock);
        desk.found = answer(packs, &desk.err);
        lock_take(&desk.lock);
        if (desk.abandoned)
            blob_free(&desk.blob);
        desk.stage = desk.abandoned ? FREE : ANSWERED;
        pthread_cond_broadcast(&desk.changed);
        until = clock_steady() + IDLE_TIME;
    }
    desk.running = false;
    lock_release(&desk.lock);
    for (size_t i = 0; i < OPEN_MAX; i++)
        close_pack(&packs[i]);
    return context;
}

/* Under the lock. */
static bool await(enum stage stage, const char *directory, struct error *err)
{
    while (desk.stage != stage) {
        if (desk.stage == ASKED && clock_steady() > desk.deadline) {
            error_set(err, ETIMEDOUT, directory, "no answer in time");
            err->cause = CAUSE_UNREADABLE;
            return false;
        }
        if (lock_wait_until(&desk.changed, &desk.lock, clock_steady() + GLANCE))
            continue;
        lock_release(&desk.lock);
        bool go_on = interrupt_check(err);
        lock_take(&desk.lock);
        if (!go_on && desk.stage != stage)
            return false;
    }
    return true;
}

bool remote_fetch(struct mirror mirror, const char *name, int64_t id, struct blob *blob,
                  struct error *err)
{
    GUARD(&desk.lock);
    pthread_t thread;
    if (!await(FREE, mirror.remote, err) ||
        !(desk.running = desk.running || (thread_start(&thread, "remote", work, NULL, err) &&
                                          pthread_detach(thread) == 0)))
        return false;
    if (!desk.timeout)
        desk.timeout = interval_from("KDBFS_PUBLISH_TIMEOUT", TIMEOUT);
    snprintf(desk.remote, sizeof desk.remote, "%s", mirror.remote);
    snprintf(desk.local, sizeof desk.local, "%s", mirror.local);
    snprintf(desk.name, sizeof desk.name, "%s", name);
    desk.id = id;
    desk.stage = ASKED;
    desk.abandoned = false;
    desk.deadline = clock_steady() + (desk.timeout < TIMEOUT ? desk.timeout : TIMEOUT);
    pthread_cond_signal(&desk.asked);
    desk.abandoned = !await(ANSWERED, mirror.remote, err);
    if (desk.abandoned)
        return false;
    *blob = desk.blob;
    if (!desk.found)
        *err = desk.err;
    desk.stage = FREE;
    pthread_cond_broadcast(&desk.changed);
    return desk.found;
}
