#include "base/parallel.h"
#include "base/lock.h"

#include "base/bounds.h"
#include "base/cleanup.h"
#include "base/thread.h"

#include <stdint.h>

#define WORKERS_MAX 64
#define SLOTS_PER_WORKER 32
/* No item is started while the results that wait weigh more than this. */
#define WAITING_MAX (32 * MIB)

struct slot {
    struct parallel_item item;
    bool done;
};

struct map {
    const struct parallel_job *job;
    struct slot *slots; /* a ring, by index */
    size_t slot_count;

    struct lock lock; /* guards what follows, and each slot's `done` */
    pthread_cond_t has_room, has_result;
    size_t started, collected;
    size_t waiting; /* the weight of the results that are done */
    size_t end;     /* the lowest index that failed, else the count */
    struct error failure;
};

struct worker {
    struct map *map;
    pthread_t thread;
    unsigned number;
};

static unsigned workers;

static void count_workers(void)
{
    unsigned cores = thread_count_cores();
    workers = cores < WORKERS_MAX ? cores : WORKERS_MAX;
}

unsigned parallel_workers(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_workers);
    return workers;
}

/* Under the lock. */
static void stop_at(struct map *map, size_t index, const struct error *err)
{
    if (index < map->end) {
        map->end = index;
        map->failure = *err;
    }
    pthread_cond_broadcast(&map->has_room);
    pthread_cond_signal(&map->has_result);
}

static struct slot *start_next(struct map *map)
{
    GUARD(&map->lock);
    while (map->started < map->end &&
           (map->started - map->collected == map->slot_count || map->waiting > WAITING_MAX))
        lock_wait(&map->has_room, &map->lock);
    if (map->started >= map->end)
        return NULL;
    struct slot *slot = &map->slots[map->started % map->slot_count];
    slot->item = (struct parallel_item){.index = map->started++, .result = slot->item.result};
    return slot;
}

static void *run_worker(void *context)
{
    const struct worker *worker = context;
    struct map *map = worker->map;
    struct error err = {0};
    for (struct slot *slot; (slot = start_next(map));) {
        slot->item.worker = worker->number;
        memset(slot->item.result, 0, map->job->result_size);
        bool worked = map->job->work(map->job->context, &slot->item, &err);
        GUARD(&map->lock);
        slot->done = true;
        map->waiting += slot->item.weight;
        if (!worked)
            stop_at(map, slot->item.index, &err);
        else if (slot->item.index == map->collected)
            pthread_cond_signal(&map->has_result);
    }
    return NULL;
}

static struct slot *await_next(struct map *map)
{
    struct slot *slot = &map->slots[map->collected % map->slot_count];
    GUARD(&map->lock);
    while (map->collected < map->end && !slot->done)
        lock_wait(&map->has_result, &map->lock);
    return map->collected < map->end ? slot : NULL;
}

static void collect_all(struct map *map, struct error *err)
{
    const struct parallel_job *job = map->job;
    for (struct slot *slot; (slot = await_next(map));) {
        size_t weight = slot->item.weight;
        bool collected = !job->collect || job->collect(job->context, &slot->item, err);
        if (job->release)
            job->release(slot->item.result);
        GUARD(&map->lock);
        if (!collected)
            stop_at(map, map->collected, err);
        slot->done = false;
        map->waiting -= weight;
        map->collected++;
        pthread_cond_broadcast(&map->has_room);
    }
}

static bool run(struct map *map, struct error *err)
{
    struct worker crew[WORKERS_MAX];
    unsigned hired = 0;
    for (; hired < parallel_workers() && hired < map->job->count; hired++) {
        crew[hired] = (struct worker){.map = map, .number = hired};
        if (!thread_start(&crew[hired].thread, "worker", run_worker, &crew[hired], err))
            break;
    }
    /* Fewer threads than cores only take longer. */
    if (hired == 0)
        return map->job->count == 0;
    collect_all(map, err);
    for (unsigned i = 0; i < hired; i++)
        pthread_join(crew[i].thread, NULL);
    for (size_t i = map->collected; map->job->release && i < map->started; i++)
        map->job->release(map->slots[i % map->slot_count].item.result);
    if (map->end < map->job->count)
        *err = map->failure;
    return map->end == map->job->count;
}

bool parallel_map(const struct parallel_job *job, struct error *err)
{
    size_t slot_count = (size_t)parallel_workers() * SLOTS_PER_WORKER;
    AUTO_FREE struct slot *slots = calloc(slot_count, sizeof *slots);
    AUTO_FREE char *results = malloc(slot_count * job->result_size + 1);
    if (!slots || !results)
        return fail_memory(err);
    for (size_t i = 0; i < slot_count; i++)
        slots[i].item.result = results + i * job->result_size;
    struct map map = {
        .job = job,
        .slots = slots,
        .slot_count = slot_count,
        .lock = LOCK_INITIALIZER(RANK_LEAF),
        .has_room = PTHREAD_COND_INITIALIZER,
        .has_result = PTHREAD_COND_INITIALIZER,
        .end = job->count,
    };
    return run(&map, err);
}
