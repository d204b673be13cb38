#include "base/lock.h"

#include "base/clock.h"

#include <stdio.h>

/* A bit for each rank that this thread holds. */
static _Thread_local unsigned held;

static void check_holds_none_from(enum lock_rank rank, const char *action)
{
    if (held >> rank && getenv("KDBFS_CHECK_LOCKS")) {
        fprintf(stderr, "lock order: %s (rank %d) while holding ranks %#x\n", action, rank, held);
        abort();
    }
}

struct lock *lock_take(struct lock *lock)
{
    check_holds_none_from(lock->rank, "taking a lock");
    pthread_mutex_lock(&lock->mutex);
    held |= 1U << lock->rank;
    return lock;
}

bool lock_try(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0)
        return false;
    held |= 1U << lock->rank;
    return true;
}

void lock_release(struct lock *lock)
{
    held &= ~(1U << lock->rank);
    pthread_mutex_unlock(&lock->mutex);
}

void lock_wait(pthread_cond_t *condition, struct lock *lock)
{
    check_holds_none_from(lock->rank + 1, "waiting");
    pthread_cond_wait(condition, &lock->mutex);
}

bool lock_wait_until(pthread_cond_t *condition, struct lock *lock, int64_t deadline)
{
    check_holds_none_from(lock->rank + 1, "waiting");
    struct timespec until = clock_to_timespec(deadline);
    return pthread_cond_clockwait(condition, &lock->mutex, CLOCK_MONOTONIC, &until) == 0;
}

void lock_check_io(void)
{
    check_holds_none_from(RANK_CATALOG, "doing I/O");
}
