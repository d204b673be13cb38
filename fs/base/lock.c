#include "base/lock.h"

#include "base/clock.h"
#include "base/interrupt.h"

#include <stdio.h>

#define INTERRUPT_POLL (10 * MILLISECOND)

/* A bit for each rank that this thread holds. */
static _Thread_local unsigned held;

static void check_holds_none_from(enum lock_rank rank, const char *action)
{
    if (held >> rank && getenv("KDBFS_CHECK_LOCKS")) {
        fprintf(stderr, "lock order: %s (rank %d) while holding ranks %#x\n", action, rank, held);
        abort();
    }
}

void lock_check_may_take(enum lock_rank rank)
{
    check_holds_none_from(rank, "taking a lock");
}

struct lock *lock_take(struct lock *lock)
{
    lock_check_may_take(lock->rank);
    pthread_mutex_lock(&lock->mutex);
    held |= 1U << lock->rank;
    return lock;
}

bool lock_take_until(struct lock *lock, int64_t deadline, struct error *err)
{
    lock_check_may_take(lock->rank);
    for (int64_t wait = 0;; wait = INTERRUPT_POLL) {
        struct timespec until = clock_to_timespec(clock_wall() + wait);
        if (pthread_mutex_timedlock(&lock->mutex, &until) == 0)
            break;
        if (clock_steady() >= deadline)
            return refuse(err, EBUSY);
        if (wait && !interrupt_check(err))
            return false;
    }
    held |= 1U << lock->rank;
    return true;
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
#if __GLIBC_PREREQ(2, 30)
    struct timespec until = clock_to_timespec(deadline);
    return pthread_cond_clockwait(condition, &lock->mutex, CLOCK_MONOTONIC, &until) == 0;
#else
    /* The wall clock can jump, so a timeout counts only if the steady one agrees. */
    for (int64_t left; (left = deadline - clock_steady()) > 0;) {
        struct timespec until = clock_to_timespec(clock_wall() + (left < SECOND ? left : SECOND));
        if (pthread_cond_timedwait(condition, &lock->mutex, &until) == 0)
            return true;
    }
    return false;
#endif
}

void lock_check_io(void)
{
    check_holds_none_from(RANK_CATALOG, "doing I/O");
}
