#include "store/sqlite/connection.h"

#include "base/bounds.h"
#include "base/directory.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "store/wait.h"

#include <fcntl.h>
#include <stdio.h>

/* SQLite opens files only by name. No file has a name like this, followed by a descriptor. */
#define BY_DESCRIPTOR "/dev/null/"

#ifndef SQLITE_OPEN_NOFOLLOW /* Before SQLite 3.31, open_file notices a link once it is open. */
#define SQLITE_OPEN_NOFOLLOW 0
#define SQLITE_OK_SYMLINK SQLITE_OK
#endif

static void close_now(struct descriptor *descriptor)
{
    struct connection *connection = (struct connection *)descriptor;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(connection->prepared[i].statement);
    sqlite3_close(connection->db);
    free(connection);
}

void connection_close(struct connection **connection)
{
    struct connection *closing = STEAL(*connection);
    if (!closing)
        return;
    lock_check_io();
    /* SQLite itself keeps track of the descriptors that take locks. */
    (is_shared(closing->store) ? close_now : descriptor_close)(&closing->descriptor);
}

/*
 * A snapshot without a WAL is "immutable". With one, exclusive mode keeps the WAL's index in
 * memory, and the VFS without locks grants that mode on a read-only file. Neither makes a file.
 * That VFS also holds no process-wide mutex in a system call, which may hang on a network.
 */
static const char *uri_query(const struct store *store)
{
    if (is_shared(store))
        return store->access == STORE_WRITABLE ? "mode=rw" : "mode=ro";
    return store->opened.wal_size ? "mode=ro&vfs=unix-none" : "mode=ro&vfs=unix-none&immutable=1";
}

static int wait_for_lock(void *context, int tries)
{
    struct connection *connection = context;
    struct error err;
    bool slept = store_wait(tries, &err);
    connection->interrupted = !slept && err.code == EINTR;
    return slept;
}

static void harden(const struct store *store, sqlite3 *db)
{
    sqlite3_db_config(db, SQLITE_DBCONFIG_LOOKASIDE, NULL, 0, 0);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, !store->salvage, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
#if SQLITE_VERSION_NUMBER >= 3031000 /* A second guard: each format reads only plain tables. */
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
#endif
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, store->access != STORE_WRITABLE, NULL);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, (int)(OBJECT_MAX + 8 * KEY_MAX));
}

static int open_for_sqlite(const char *path, int flags, int mode)
{
    if (!span_starts(span_of(path), BY_DESCRIPTOR))
        return safe_open(path, flags, mode);
    return fcntl((int)strtol(path_base(path), NULL, 10), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int resolve_for_sqlite(sqlite3_vfs *vfs, const char *path, int room, char *out)
{
    (void)vfs;
    struct error err;
    struct stat status;
    AUTO_FREE char *real = span_starts(span_of(path), BY_DESCRIPTOR)
                               ? allocated(strdup(path), &err)
                               : resolve_path(path, FOR_READING, &status, &err);
    if (!real || snprintf(out, (size_t)room, "%s", real) >= room) {
        errno = real ? ENAMETOOLONG : err.code;
        return errno == ENOMEM ? SQLITE_NOMEM : SQLITE_CANTOPEN;
    }
    return strcmp(real, path) == 0 ? SQLITE_OK : SQLITE_OK_SYMLINK;
}

static void configure_sqlite(void)
{
    /* SQLite would give each connection twenty pages at once, which it can never hand back. */
    sqlite3_config(SQLITE_CONFIG_PAGECACHE, NULL, 0, 0);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    /* SQLite opens and removes files by name at any time, and root must follow no user's link. */
    for (sqlite3_vfs *vfs = sqlite3_vfs_find(NULL); vfs; vfs = vfs->pNext) {
        if (strcmp(vfs->zName, "unix") != 0 && strcmp(vfs->zName, "unix-none") != 0)
            continue;
        vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_for_sqlite);
        vfs->xSetSystemCall(vfs, "unlink", (sqlite3_syscall_ptr)safe_unlink);
        vfs->xFullPathname = resolve_for_sqlite;
    }
}

static int open_named(const char *name, sqlite3 **db, int flags, const char *vfs)
{
    static pthread_once_t configured = PTHREAD_ONCE_INIT;
    pthread_once(&configured, configure_sqlite);
    return sqlite3_open_v2(name, db, flags | SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, vfs);
}

int connection_open_descriptor(int fd, sqlite3 **db)
{
    char name[32];
    snprintf(name, sizeof name, BY_DESCRIPTOR "%d", fd);
    return open_named(name, db, 0, "unix-none");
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
    int flags = SQLITE_OPEN_URI | (is_shared(store) ? SQLITE_OPEN_NOFOLLOW : 0);
    if (open_named(uri.data, &connection->db, flags, NULL) != SQLITE_OK)
        return sql_fail(connection, err);
    if (is_shared(store) && strcmp(sqlite3_db_filename(connection->db, "main"), store->path) != 0)
        return fail(err, ELOOP, "a link has taken its place");
    harden(store, connection->db);
    sqlite3_busy_handler(connection->db, wait_for_lock, connection);
    return true;
}

static bool still_same_file(const struct store *store)
{
    struct stamp now;
    /* SQLite deletes the WAL of an empty file. */
    return stamp_take(store->path, &now) && (now.size || !store->opened.size) &&
           (is_shared(store) ? stamp_same_file : stamp_equal)(&now, &store->opened);
}

struct connection *connection_new(const struct store *store, struct error *err)
{
    lock_check_io();
    AUTO(connection_close)
    struct connection *connection = allocated(calloc(1, sizeof *connection), err);
    if (!connection)
        return NULL;
    connection->descriptor = (struct descriptor){&store->opened, .close = close_now};
    connection->store = store;
    bool opened = open_file(connection, err);
    if (!still_same_file(store))
        opened = fail(err, ESTALE, "it changed while it was being opened");
    return opened ? STEAL(connection) : NULL;
}

bool connection_start(struct connection *connection, struct error *err)
{
    /* Only so does SQLite read a file that is shorter than its header says. It stays read-only. */
    if (connection->store->salvage && !sql_run(connection, "PRAGMA writable_schema=ON", err))
        return false;
    if (!is_shared(connection->store) && !sql_run(connection, "PRAGMA locking_mode=EXCLUSIVE", err))
        return false;
    /* Blobs pass through once, so the page cache need hold little more than a b-tree's spine. */
    return sql_run(connection,
                   "PRAGMA cell_size_check=ON; PRAGMA mmap_size=0; PRAGMA temp_store=MEMORY;"
                   "PRAGMA cache_size=-128; SELECT 1 FROM sqlite_master LIMIT 1",
                   err);
}

int connection_enter_directory(const struct store *store, struct acting *acting, struct error *err)
{
    AUTO_FREE char *path = allocated(path_directory(store->path), err);
    AUTO_CLOSE int directory = path ? directory_open(path, false, err) : -1;
    return directory >= 0 && (act_as_owner_of(acting, directory) ||
                              fail_errno_at(err, path, "cannot act for its owner"))
               ? steal_fd(&directory)
               : -1;
}
