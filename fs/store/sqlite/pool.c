#include "store/sqlite/pool.h"

#include "base/clock.h"
#include "base/lock.h"
#include "store/sqlite/connection.h"

#include <sys/resource.h>

#define WARM_MAX 8
#define IDLE_MAX 1024

static struct {
    struct lock lock;
    pthread_cond_t returned;
    TAILQ_HEAD(, connection) idle; /* longest unused first */
    struct connection *first_warm; /* those before it have no page cache */
    unsigned idle_count, warm_count;
} all = {
    .lock = LOCK_INITIALIZER(RANK_POOL),
    .returned = PTHREAD_COND_INITIALIZER,
    .idle = TAILQ_HEAD_INITIALIZER(all.idle),
};

/* Makes an idle connection busy, unless it is NULL. Under the lock. */
static struct connection *take(struct connection *connection)
{
    if (!connection)
        return NULL;
    if (connection == all.first_warm)
        all.first_warm = TAILQ_NEXT(connection, by_age);
    all.warm_count -= connection->warm;
    LIST_REMOVE(connection, in_pool);
    TAILQ_REMOVE(&all.idle, connection, by_age);
    all.idle_count--;
    connection->pool->busy++;
    return connection;
}

/* Closes a busy connection of `pool`, or gives up the place of one that is NULL. */
static void discard(struct pool *pool, struct connection *connection)
{
    connection_close(&connection);
    GUARD(&all.lock);
    pool->busy--;
    pthread_cond_broadcast(&all.returned);
}

/* A connection takes up to two descriptors, and the rest of the program needs some too. */
static unsigned idle_limit(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur / 3 < IDLE_MAX
               ? (unsigned)files.rlim_cur / 3
               : IDLE_MAX;
}

static void cool(struct connection *connection)
{
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        if (i != connection->last_prepared)
            sqlite3_finalize(STEAL(connection->prepared[i].statement));
    sqlite3_db_release_memory(connection->db);
    connection->warm = false;
}

/* Returns the oldest idle connection, as a busy one, if it has to go to make room. */
static struct connection *make_idle(struct connection *connection)
{
    GUARD(&all.lock);
    bool full = all.idle_count > WARM_MAX && all.idle_count >= idle_limit();
    struct connection *oldest = full ? take(TAILQ_FIRST(&all.idle)) : NULL;
    if (all.warm_count == WARM_MAX) {
        cool(all.first_warm);
        all.first_warm = TAILQ_NEXT(all.first_warm, by_age);
        all.warm_count--;
    }
    LIST_INSERT_HEAD(&connection->pool->idle, connection, in_pool);
    TAILQ_INSERT_TAIL(&all.idle, connection, by_age);
    all.idle_count++;
    connection->pool->busy--;
    connection->warm = true;
    all.first_warm = all.warm_count++ ? all.first_warm : connection;
    pthread_cond_broadcast(&all.returned);
    return oldest;
}

void pool_return(struct connection **connection)
{
    struct connection *oldest = *connection ? make_idle(STEAL(*connection)) : NULL;
    if (oldest)
        discard(oldest->pool, oldest);
}

void pool_add(struct pool *pool, struct connection *connection)
{
    connection->pool = pool;
    pool->busy = 1;
    pool_return(&connection);
}

/* An idle connection, or NULL once none is left or `deadline` has passed. 0 drains the pool. */
static struct connection *wait_for_idle(struct pool *pool, int64_t deadline)
{
    GUARD(&all.lock);
    pool->drained |= !deadline;
    while (LIST_EMPTY(&pool->idle) && pool->busy) {
        if (!deadline)
            lock_wait(&all.returned, &all.lock);
        else if (!lock_wait_until(&all.returned, &all.lock, deadline))
            break;
    }
    return take(LIST_FIRST(&pool->idle));
}

void pool_drain(struct pool *pool)
{
    for (struct connection *connection; (connection = wait_for_idle(pool, 0));)
        discard(pool, connection);
}

struct connection *pool_take(struct pool *pool, struct error *err)
{
    {
        GUARD(&all.lock);
        if (pool->drained) {
            refuse(err, ESTALE);
            return NULL;
        }
        if (!LIST_EMPTY(&pool->idle))
            return take(LIST_FIRST(&pool->idle));
        pool->busy++;
    }
    struct connection *connection = connection_new(pool->store, err);
    if (connection)
        connection->pool = pool;
    if (connection && (pool->schemaless || connection_start(connection, err)))
        return connection;
    discard(pool, connection);
    /* A snapshot whose file is gone lives on in the connections that other threads have now. */
    return is_shared(pool->store) ? NULL : wait_for_idle(pool, clock_steady() + SECOND);
}
