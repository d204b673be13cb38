#include "store/sqlite/database.h"

#include "base/cursor.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "store/sqlite/connection.h"

#include <fcntl.h>
#include <strings.h>

#define COPY_WITH_WAL "copy it again with its -wal file, or once no program has it open"

bool database_probe(struct span head)
{
    static const char magic[] = "SQLite format 3";
    return memcmp(head.data, magic, span_head(head, sizeof magic).size) == 0;
}

uint32_t database_header_word(struct span head, size_t offset)
{
    struct cursor cursor = {span_skip(head, offset), .big_endian = true};
    return (uint32_t)cursor_number(&cursor, 4);
}

/* The size that the header declares, or 0 if its page count is out of date. */
static uint64_t declared_size(struct span head)
{
    uint32_t page_size = database_header_word(head, 16) >> 16;
    if (database_header_word(head, 24) != database_header_word(head, 92))
        return 0;
    return (uint64_t)database_header_word(head, 28) * (page_size == 1 ? 65536 : page_size);
}

static bool check_size(const struct store *store, struct span head, struct error *err)
{
    const struct stamp *file = &store->opened;
    return (head.size >= 512 &&
            (file->wal_size || store->salvage || declared_size(head) <= (uint64_t)file->size)) ||
           fail_because(err, CAUSE_TRUNCATED, EINVAL,
                        "truncated: the database ends early, after %lld bytes" REMEDY "%s",
                        (long long)file->size,
                        database_of(store)->lacks_wal ? COPY_WITH_WAL
                                                      : "copy or download it again");
}

/* `before`, the name of the format's table, and `after`, as a statement that runs once. */
static sqlite3_stmt *prepare_for_table(struct connection *connection, const char *before,
                                       const char *after, struct error *err)
{
    const char *table = database_of(connection->store)->table->name;
    AUTO_FREE char *sql = allocated(text_format("%s%s%s", before, table, after), err);
    return sql ? sql_prepare_once(connection, sql, err) : NULL;
}

static bool check_writable(const struct store *store, struct error *err)
{
    AUTO_ACTING(acting);
    AUTO_CLOSE int directory = connection_enter_directory(store, &acting, err);
    if (directory >= 0 && resolve_permits(directory, path_base(store->path), R_OK | W_OK) &&
        resolve_permits(directory, ".", W_OK))
        return true;
    errno = directory < 0 ? err->code : errno;
    error_set_errno(err, NULL, "cannot write to it or to its directory");
    error_remedy(err, "change their owner or mode, or choose %s",
                 error_wording("another place with -o userdb=DIR", "another userdb"));
    err->cause = CAUSE_UNREADABLE;
    return false;
}

/* Sharing would make the -wal and -shm files if no program had them open, and leave them. */
static bool is_open_elsewhere(const struct store *store)
{
    return store->opened.wal_inode && access(sidecar_of(store->path, "-shm").path, F_OK) == 0;
}

struct connection *database_connect(struct store *store, struct span head,
                                    const struct key_table *table, struct error *err)
{
    struct database *database = database_of(store);
    database->table = table;
    database->pool.store = store;
    database->lacks_wal = head.size > READ_VERSION_OFFSET && head.data[READ_VERSION_OFFSET] == 2 &&
                          !store->opened.wal_inode;
    if ((store->access == STORE_WRITABLE && !check_writable(store, err)) ||
        (head.size && !check_size(store, head, err)))
        return NULL;
    if (store->access == STORE_SHARED && !is_open_elsewhere(store))
        store->access = STORE_FROZEN;
    if (is_shared(store))
        lock_holder_add(&database->holder, &store->opened);
    database->tracker.own = connection_new(store, err);
    return database->tracker.own;
}

/* In one statement, so that a table which is being made just now is in all counts or in none. */
static bool find_table(struct connection *connection, struct error *err)
{
    /* Views and virtual tables have no root page. They would run the store's own SQL. */
    AUTO(sql_finalize)
    sqlite3_stmt *counts = prepare_for_table(
        connection, "SELECT sum(plain AND lower(name) = '",
        "'), sum(plain AND CAST(name AS TEXT) = 'perf_db'), count(*)"
        " FROM (SELECT name, type = 'table' AND rootpage > 0 AS plain FROM sqlite_master)",
        err);
    if (!counts || !sql_step_to_row(connection, counts, err))
        return false;
    if (sqlite3_column_int(counts, 0))
        return true;
    if (sqlite3_column_int(counts, 1))
        return fail_because(
            err, CAUSE_TUNING, ENOEXEC,
            "one of MIOpen's tuning databases, which hold no kernels" REMEDY "%s",
            path_has_extension(connection->store->path, ".kdb")
                ? "give the .kdb file of the same name, and rename this one back to .db"
                : "'kdb tuning' lists its records");
    bool any = sqlite3_column_int(counts, 2);
    if (!any && database_of(connection->store)->lacks_wal)
        return fail_because(
            err, CAUSE_EMPTY, EINVAL,
            "a database with no tables, whose rows were probably in a -wal file that "
            "was not copied with it" REMEDY COPY_WITH_WAL);
    return fail_because(err, any ? CAUSE_NO_TABLE : CAUSE_EMPTY, any ? ENOEXEC : EINVAL,
                        "an SQLite database with no kern_db table" REMEDY
                        "give a kernel store, such as a .kdb or .ukdb file");
}

static bool fail_table(const char *table, const char *flaw, struct error *err)
{
    return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                        "its %s table has %s" REMEDY "give a real kernel store", table, flaw);
}

bool database_find_columns(struct connection *connection, const char *const *names, bool *found,
                           size_t count, struct error *err)
{
    const char *table = database_of(connection->store)->table->name;
    if (!connection_start(connection, err) || !find_table(connection, err))
        return false;
    AUTO(sql_finalize)
    sqlite3_stmt *columns = prepare_for_table(connection, "PRAGMA table_xinfo(", ")", err);
    while (columns && sql_step_to_row(connection, columns, err)) {
        struct span name;
        if (!sql_bytes(columns, 1, &name, err))
            return false;
        if (sqlite3_column_int(columns, 6))
            return fail_table(table, "computed columns", err);
        if (name.data && strcasecmp(name.data, "rowid") == 0)
            return fail_table(table, "no row ids", err);
        for (size_t i = 0; name.data && i < count; i++)
            found[i] |= strcasecmp(name.data, names[i]) == 0;
    }
    if (!columns || sqlite3_errcode(connection->db) != SQLITE_DONE)
        return false;
    int status = sqlite3_table_column_metadata(connection->db, NULL, table, "rowid", NULL, NULL,
                                               NULL, NULL, NULL);
    return status == SQLITE_ERROR ? fail_table(table, "no row ids", err)
                                  : status == SQLITE_OK || sql_fail(connection, err);
}

bool database_start(struct store *store, struct error *err)
{
    struct database *database = database_of(store);
    if (is_shared(store))
        return change_start(&database->tracker, err);
    pool_add(&database->pool, STEAL(database->tracker.own));
    return true;
}

void database_close(struct store *store)
{
    struct database *database = database_of(store);
    pool_drain(&database->pool);
    connection_close(&database->tracker.own);
    lock_holder_remove(&database->holder);
}

enum store_change database_check(struct store *store)
{
    return change_check(&database_of(store)->tracker);
}

/* Lent to the visitor's own reads, so that they see the same snapshot as the scan. */
static _Thread_local struct connection *scanning;

bool database_scan(struct store *store, store_visitor *visit, void *context, struct error *err)
{
    return database_scan_after(store, 0, visit, context, err);
}

bool database_scan_after(struct store *store, int64_t after, store_visitor *visit, void *context,
                         struct error *err)
{
    if (after == INT64_MAX)
        return true;
    struct database *database = database_of(store);
    AUTO(pool_return) struct connection *connection = pool_take(&database->pool, err);
    struct connection *outer = scanning;
    scanning = connection;
    bool scanned =
        connection &&
        database->table->scan(&(struct scan){connection, visit, context, .after = after}, err);
    scanning = outer;
    return scanned;
}

bool database_read(struct store *store, const struct store_key *key, bool with_bytes,
                   struct blob *blob, struct error *err)
{
    struct database *database = database_of(store);
    bool lent = scanning && scanning->store == store;
    AUTO(pool_return) struct connection *taken = lent ? NULL : pool_take(&database->pool, err);
    return (lent || taken) &&
           database->table->read(lent ? scanning : taken, key, with_bytes, blob, err);
}

size_t database_estimate(struct store *store)
{
    struct database *database = database_of(store);
    struct error ignored;
    AUTO(pool_return) struct connection *connection = pool_take(&database->pool, &ignored);
    int64_t last_id;
    /* Ids can be anything, so believe only what the file has room for. */
    return connection && sql_number(connection, database->table->last_id_sql, &last_id, &ignored) &&
                   last_id > 0 && last_id < store->opened.size / 256
               ? (size_t)last_id
               : 0;
}

/* Virtual tables, generated columns, and indexes on expressions or on part of a table. */
static const char *const runs_code_sql =
    "SELECT EXISTS (SELECT 1 FROM sqlite_master AS t WHERE type = 'table' AND CASE"
    " WHEN rootpage = 0 THEN 1 ELSE"
    " EXISTS (SELECT 1 FROM pragma_table_xinfo(t.name) WHERE hidden) OR"
    " EXISTS (SELECT 1 FROM pragma_index_list(t.name) AS i WHERE partial OR"
    "  EXISTS (SELECT 1 FROM pragma_index_xinfo(i.name) WHERE cid = -2)) END)";

static bool run_check(struct connection *connection, damage_visitor *visit, void *context,
                      struct error *err)
{
    int64_t runs_code;
    if (!sql_run(connection, "PRAGMA ignore_check_constraints=ON; PRAGMA cache_size=-16384", err) ||
        !sql_number(connection, runs_code_sql, &runs_code, err))
        return false;
    /* The full check would evaluate the store's own expressions. */
    AUTO(sql_finalize)
    sqlite3_stmt *report = runs_code
                               ? prepare_for_table(connection, "PRAGMA quick_check(", ")", err)
                               : sql_prepare_once(connection, "PRAGMA integrity_check", err);
    while (report && sql_step_to_row(connection, report, err)) {
        struct span text;
        if (!sql_bytes(report, 0, &text, err))
            return false;
        while (text.data) {
            struct span line = span_split(&text, '\n');
            if (line.size && !span_is(line, "ok") && !span_starts(line, "*** in database") &&
                !visit(context, line, err))
                return false;
        }
    }
    return report && sqlite3_errcode(connection->db) == SQLITE_DONE;
}

bool database_check_integrity(struct store *store, damage_visitor *visit, void *context,
                              struct error *err)
{
    /* Not from the pool, because of the settings: the check visits the index at random. */
    AUTO(connection_close) struct connection *connection = connection_new(store, err);
    if (connection && connection_start(connection, err) &&
        run_check(connection, visit, context, err))
        return true;
    struct error damage = *err;
    return damage.cause == CAUSE_DAMAGED && visit(context, span_of(damage.reason), err);
}
