/*
 * Mutexes with ranks. A thread may take only a lock that ranks after every lock it holds, so no
 * two threads can wait for each other. docs/architecture.md says what each lock guards.
 *
 * With KDBFS_CHECK_LOCKS in the environment, as in every test, breaking a rule aborts.
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <pthread.h>
#include <stdint.h>

enum lock_rank {
    RANK_WAKE,       /* a dormant catalog, while it reads its keys */
    RANK_OFFER,      /* the stores that a job is offered, and their indexes */
    RANK_LARGE_SAVE, /* the tree's: one large file in memory at a time */
    RANK_FILE,       /* an open file's unsaved bytes */
    RANK_UNWRAPPED,  /* the ELF view's last bundle */
    RANK_REFRESH,    /* the stores of SOURCE; a read may take this one or the next */
    RANK_WRITE,      /* the user databases */
    RANK_DICTIONARY, /* a pack's, while it is loaded */
    RANK_CATALOG,    /* entries, rows and nodes; no I/O under this one, or under any that follows */
    RANK_POOL,       /* SQLite connections and their descriptors */
    RANK_LEAF,       /* nothing is taken under it */
};

struct lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

// clang-format off
#define LOCK_INITIALIZER(rank) {PTHREAD_MUTEX_INITIALIZER, rank}
// clang-format on

/* Holds `lock` until the end of the enclosing block. */
#define GUARD(held) AUTO(cleanup_lock) __attribute__((unused)) struct lock *guard = lock_take(held)

/* Returns `lock`. */
struct lock *lock_take(struct lock *lock);
void lock_release(struct lock *lock);

/*
 * For a lock whose holder may be slow. Refuses with EINTR as base/interrupt.h says, and with EBUSY
 * once the steady clock has passed `deadline`, which may be INT64_MAX.
 */
bool lock_take_until(struct lock *lock, int64_t deadline, struct error *err);

/* Never waits, so it may ignore the order. */
bool lock_try(struct lock *lock);

/* These two release `lock` while they wait. False once the steady clock has passed `deadline`. */
void lock_wait(pthread_cond_t *condition, struct lock *lock);
bool lock_wait_until(pthread_cond_t *condition, struct lock *lock, int64_t deadline);

/* For a function that only sometimes takes a lock of `rank`: checks that it always could. */
void lock_check_may_take(enum lock_rank rank);

/* Call it before I/O, close(2) included. It checks that no lock from RANK_CATALOG on is held. */
void lock_check_io(void);

/* NULL is allowed. */
static inline void cleanup_lock(struct lock *const *lock)
{
    if (*lock)
        lock_release(*lock);
}
