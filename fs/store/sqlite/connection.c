/*
 * Connections, and the one pool that all stores share. The few that were used last keep their page
 * caches; the others keep only what is slow to make again, as far as there are descriptors.
 *
 * A frozen connection takes no locks, so SQLite closes its descriptor at once, and that would drop
 * the locks of a live store on the same file. Such a connection is parked until that store closes.
 */
#include "store/internal.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/interrupt.h"
#include "base/lock.h"
#include "base/owner.h"
#include "base/text.h"

#include <sys/resource.h>

#define WARM_MAX 8
#define IDLE_MAX 1024
#define READ_WAIT_MS 5000

static struct {
    struct lock lock;
    pthread_cond_t returned;
    TAILQ_HEAD(, connection) idle; /* longest unused first */
    struct connection *first_warm; /* those before it have no page cache */
    unsigned idle_count, warm_count;
    LIST_HEAD(, store) live;
} pool = {
    .lock = LOCK_INITIALIZER(RANK_POOL),
    .returned = PTHREAD_COND_INITIALIZER,
    .idle = TAILQ_HEAD_INITIALIZER(pool.idle),
};

static void close_now(struct connection *connection)
{
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(connection->prepared[i].statement);
    sqlite3_close(connection->db);
    free(connection);
}

/* Under the pool's lock. */
static void close_or_park(struct connection *connection)
{
    struct store *live;
    LIST_FOREACH (live, &pool.live, in_shared) {
        if (!store_is_shared(connection->store) &&
            stamp_same_file(&live->opened, &connection->store->opened)) {
            LIST_INSERT_HEAD(&live->parked, connection, in_store);
            return;
        }
    }
    close_now(connection);
}

void connection_destroy(struct connection *connection)
{
    if (connection && store_is_shared(connection->store)) {
        /* Not under the lock: the last one to close checkpoints, which takes a while. */
        AS_OWNER_OF(connection->store->path);
        close_now(connection);
    } else if (connection) {
        GUARD(&pool.lock);
        close_or_park(connection);
    }
}

/*
 * A snapshot without a log is "immutable". With one, exclusive mode keeps the log's index in
 * memory, and the VFS without locks grants that mode on a read-only file. Neither makes a file.
 */
static const char *uri_query(const struct store *store)
{
    if (store_is_shared(store))
        return store->access == STORE_WRITABLE ? "mode=rw" : "mode=ro";
    return store->opened.wal_size ? "mode=ro&vfs=unix-none" : "mode=ro&immutable=1";
}

static _Thread_local bool impatient;

bool store_set_waiting(bool waits)
{
    bool waited = !impatient;
    impatient = !waits;
    return waited;
}

static int wait_for_lock(void *context, int tries)
{
    struct connection *connection = context;
    struct error err;
    bool waits = !impatient && tries < READ_WAIT_MS / 2;
    connection->interrupted = waits && !interrupt_sleep(2 * MILLISECOND, &err);
    return waits && !connection->interrupted;
}

static void harden(const struct store *store, sqlite3 *db)
{
    sqlite3_db_config(db, SQLITE_DBCONFIG_LOOKASIDE, NULL, 0, 0);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, !store->salvage, NULL);
    /* Only so does SQLite read a file that is shorter than its header says. It stays read-only. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_WRITABLE_SCHEMA, (int)store->salvage, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, store->access != STORE_WRITABLE, NULL);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, (int)(OBJECT_MAX + 8 * KEY_MAX));
}

/* SQLite would give each connection twenty pages at once, which it can never hand back. */
static void configure_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static bool open_file(struct connection *connection, struct error *err)
{
    const struct store *store = connection->store;
    AUTO_BUFFER struct buffer uri = {0};
    buffer_add_text(&uri, "file://");
    text_encode(&uri, span_of(store->path), "?#");
    buffer_printf(&uri, "?%s", uri_query(store));
    if (!buffer_ok(&uri, err))
        return false;
    static pthread_once_t configured = PTHREAD_ONCE_INIT;
    pthread_once(&configured, configure_sqlite);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    if (store_is_shared(store))
        flags |= SQLITE_OPEN_NOFOLLOW;
    if (sqlite3_open_v2(uri.data, &connection->db, flags, NULL) != SQLITE_OK)
        return sql_fail(connection, err);
    harden(store, connection->db);
    sqlite3_busy_handler(connection->db, wait_for_lock, connection);
    return true;
}

static bool still_same_file(const struct store *store)
{
    struct stamp now;
    return stamp_take(store->path, &now) &&
           (store_is_shared(store) ? stamp_same_file : stamp_equal)(&now, &store->opened);
}

struct connection *connection_new(struct store *store, struct error *err)
{
    struct connection *connection = allocated(calloc(1, sizeof *connection), err);
    if (!connection)
        return NULL;
    connection->store = store;
    AUTO(owner_leave) bool as_owner = store->access == STORE_WRITABLE && owner_enter(store->path);
    bool opened = open_file(connection, err);
    if (!still_same_file(store))
        opened = fail(err, ESTALE, "it changed while it was being opened");
    if (opened)
        return connection;
    connection_destroy(connection);
    return NULL;
}

bool connection_start(struct connection *connection, struct error *err)
{
    const struct store *store = connection->store;
    AUTO(owner_leave) bool as_owner = store->access == STORE_WRITABLE && owner_enter(store->path);
    if (!store_is_shared(store) && !sql_run(connection, "PRAGMA locking_mode=EXCLUSIVE", err))
        return false;
    /* Blobs pass through once, so the page cache need hold little more than a b-tree's spine. */
    return sql_run(connection,
                   "PRAGMA cell_size_check=ON; PRAGMA mmap_size=0; PRAGMA temp_store=MEMORY;"
                   "PRAGMA cache_size=-128; SELECT 1 FROM sqlite_master LIMIT 1",
                   err);
}

static void leave_pool(struct connection *connection)
{
    if (connection == pool.first_warm)
        pool.first_warm = TAILQ_NEXT(connection, in_pool);
    pool.warm_count -= connection->warm;
    LIST_REMOVE(connection, in_store);
    TAILQ_REMOVE(&pool.idle, connection, in_pool);
    pool.idle_count--;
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

static void join_pool(struct connection *connection)
{
    if (pool.idle_count > WARM_MAX && pool.idle_count >= idle_limit()) {
        struct connection *oldest = TAILQ_FIRST(&pool.idle);
        leave_pool(oldest);
        close_or_park(oldest);
    }
    if (pool.warm_count == WARM_MAX) {
        cool(pool.first_warm);
        pool.first_warm = TAILQ_NEXT(pool.first_warm, in_pool);
        pool.warm_count--;
    }
    LIST_INSERT_HEAD(&connection->store->idle, connection, in_store);
    TAILQ_INSERT_TAIL(&pool.idle, connection, in_pool);
    pool.idle_count++;
    connection->warm = true;
    pool.first_warm = pool.warm_count++ ? pool.first_warm : connection;
}

void pool_enter(struct store *store)
{
    GUARD(&pool.lock);
    store->registered = store_is_shared(store);
    if (store->registered)
        LIST_INSERT_HEAD(&pool.live, store, in_shared);
}

void pool_add(struct connection *connection)
{
    GUARD(&pool.lock);
    join_pool(connection);
}

void pool_drain(struct store *store)
{
    struct connection *connection;
    lock_take(&pool.lock);
    store->retired = true;
    while (store->busy)
        lock_wait(&pool.returned, &pool.lock);
    while ((connection = LIST_FIRST(&store->idle))) {
        leave_pool(connection);
        close_or_park(connection);
    }
    lock_release(&pool.lock);

    connection_destroy(STEAL(store->own));

    GUARD(&pool.lock);
    if (store->registered)
        LIST_REMOVE(store, in_shared);
    store->registered = false;
    for (struct connection *next = STEAL(store->parked.lh_first); (connection = next);) {
        next = LIST_NEXT(connection, in_store);
        close_now(connection);
    }
}

/* Under the pool's lock. */
static struct connection *take_idle(struct store *store)
{
    struct connection *connection = LIST_FIRST(&store->idle);
    if (connection)
        leave_pool(connection);
    return connection;
}

/* A snapshot whose file is gone lives on in the connections that other threads have now. */
static struct connection *wait_for_one(struct store *store)
{
    int64_t deadline = clock_steady() + SECOND;
    GUARD(&pool.lock);
    store->busy--;
    pthread_cond_broadcast(&pool.returned);
    while (!store_is_shared(store) && LIST_EMPTY(&store->idle) && store->busy &&
           lock_wait_until(&pool.returned, &pool.lock, deadline))
        continue;
    struct connection *connection = take_idle(store);
    store->busy += connection != NULL;
    return connection;
}

struct connection *pool_take(struct store *store, struct error *err)
{
    struct connection *connection;
    {
        GUARD(&pool.lock);
        if (store->retired) {
            refuse(err, ESTALE);
            return NULL;
        }
        store->busy++;
        connection = take_idle(store);
    }
    if (connection)
        return connection;
    connection = connection_new(store, err);
    if (connection && (store->shapeless || connection_start(connection, err)))
        return connection;
    connection_destroy(connection);
    return wait_for_one(store);
}

void pool_return(struct connection **connection)
{
    if (!*connection)
        return;
    GUARD(&pool.lock);
    (*connection)->store->busy--;
    join_pool(STEAL(*connection));
    pthread_cond_broadcast(&pool.returned);
}
