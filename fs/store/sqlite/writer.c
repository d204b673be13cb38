#include "store/sqlite/writer.h"

#include "base/lock.h"
#include "store/schema.h"
#include "store/sqlite/connection.h"
#include "store/sqlite/database.h"

#define INSERT_SQL                                                                                 \
    "INSERT INTO kern_db(kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size) "

/* A key that some other tool stored as a blob is listed, so it must be found too. */
#define SAME_KEY_SQL                                                                               \
    "kernel_name IN (?1, CAST(?1 AS BLOB)) AND kernel_args IN (?2, CAST(?2 AS BLOB))"

static struct connection *own(const struct store *store)
{
    return database_of(store)->tracker.own;
}

static bool name_store(const struct store *store, struct error *err)
{
    error_at(err, store->path);
    return false;
}

bool blob_encode(struct buffer *object, bool by_hand, struct blob *blob, struct error *err)
{
    AUTO_BUFFER struct buffer raw = *object;
    *object = (struct buffer){0};
    *blob = (struct blob){.info = {md5_of(buffer_span(&raw)), (uint32_t)raw.size, true}};
    if (!codec_bzip2(buffer_span(&raw), by_hand ? 8 : 9, &blob->bytes, err))
        return false;
    blob->codec = blob->bytes.size ? CODEC_BZIP2 : CODEC_RAW;
    if (blob->codec == CODEC_RAW) {
        struct buffer unused = blob->bytes;
        blob->bytes = raw;
        raw = unused;
    }
    return true;
}

bool blob_may_be_by_hand(const struct blob *blob)
{
    return blob->codec == CODEC_RAW || span_starts(buffer_span(&blob->bytes), "BZh8");
}

static bool enter_wal_mode(struct store *store, struct error *err)
{
    if (database_of(store)->in_wal_mode)
        return true;
    AUTO(sql_finalize)
    sqlite3_stmt *statement = sql_prepare_once(own(store), "PRAGMA journal_mode=WAL", err);
    struct span mode;
    if (!statement || !sql_step_to_row(own(store), statement, err) ||
        !sql_bytes(statement, 0, &mode, err))
        return false;
    if (!span_is(mode, "wal"))
        return fail_because(err, CAUSE_UNREADABLE, EIO,
                            "its filesystem does not support WAL mode" REMEDY "use a local disk");
    /* The switch commits as the statement ends. */
    if (sqlite3_step(statement) != SQLITE_DONE)
        return sql_fail(own(store), err);
    database_of(store)->in_wal_mode =
        sql_run(own(store),
                "PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=4194304;"
                "PRAGMA secure_delete=FAST;"
                "PRAGMA cache_size=-1024; SELECT 1 FROM sqlite_master LIMIT 1",
                err);
    return database_of(store)->in_wal_mode;
}

static bool begin(struct store *store, bool durable, struct error *err)
{
    lock_check_io();
    if (!enter_wal_mode(store, err))
        return false;
    if (durable != database_of(store)->durable &&
        !sql_run(own(store), durable ? "PRAGMA synchronous=FULL" : "PRAGMA synchronous=NORMAL",
                 err))
        return false;
    database_of(store)->durable = durable;
    return sql_number(own(store), "BEGIN IMMEDIATE", &(int64_t){0}, err);
}

/* SQLite would delete it. While the lock is held, nobody can begin the database or its own WAL. */
static bool rescue_orphaned_wal(const struct store *store, struct error *err)
{
    sqlite3_file *file = sql_file(own(store), SQLITE_FCNTL_FILE_POINTER);
    if (file->pMethods->xLock(file, SQLITE_LOCK_SHARED) != SQLITE_OK)
        return fail(err, EBUSY, "another program holds its lock");
    struct stamp now;
    bool rescued = !stamp_take(store->path, &now) || now.size || !now.wal_size ||
                   change_set_wal_aside(store, err);
    file->pMethods->xUnlock(file, SQLITE_LOCK_NONE);
    return rescued;
}

static bool create_schema(struct store *store, struct error *err)
{
    if (!stamp_take(store->path, &store->opened))
        return fail_errno(err, "cannot reach it");
    if (!database_connect(store, span_of(""), NULL, err))
        return false;
    sqlite3_busy_handler(own(store)->db, NULL, NULL);
    int64_t objects;
    /* MIOpen may be doing the same just now. */
    return rescue_orphaned_wal(store, err) && begin(store, true, err) &&
           sql_number(own(store), "SELECT count(*) FROM sqlite_master", &objects, err) &&
           (objects || sql_run(own(store), MIOPEN_TABLE_SQL ";" MIOPEN_INDEX_SQL, err)) &&
           sql_run(own(store), "COMMIT", err);
}

bool store_prepare(const char *path, struct error *err)
{
    struct database database = {0};
    struct store store = {(char *)path, STORE_WRITABLE, .state = &database};
    bool created = create_schema(&store, err) || name_store(&store, err);
    database_close(&store);
    return created;
}

bool store_begin(struct store *store, bool durable, struct error *err)
{
    if (!own(store))
        return fail_at(err, EBUSY, store->path, "it is being replaced");
    if (!database_of(store)->current_schema)
        return fail_at(err, EROFS, store->path,
                       "not in the schema that MIOpen writes today" REMEDY "choose %s",
                       error_wording("another place with -o userdb=DIR", "another userdb"));
    return begin(store, durable, err) || name_store(store, err);
}

bool store_commit(struct store *store, struct error *err)
{
    bool committed = sql_number(own(store), "COMMIT", &(int64_t){0}, err);
    change_own_write(&database_of(store)->tracker);
    return committed || name_store(store, err);
}

void store_rollback(struct store *store)
{
    struct error err;
    if (!own(store) || sqlite3_get_autocommit(own(store)->db) ||
        sql_run(own(store), "ROLLBACK", &err))
        return;
    /* Closing needs no memory, and also ends the transaction. store_check then asks to reopen. */
    connection_close(&database_of(store)->tracker.own);
}

static sqlite3_stmt *prepare_with_key(struct store *store, const char *sql, struct span name,
                                      struct span args, struct error *err)
{
    sqlite3_stmt *statement = sql_prepare(own(store), sql, err);
    if (!statement) {
        name_store(store, err);
        return NULL;
    }
    sql_bind_text(statement, 1, name);
    sql_bind_text(statement, 2, args);
    return statement;
}

static bool finish(struct store *store, sqlite3_stmt *statement, struct error *err)
{
    return sqlite3_step(statement) == SQLITE_DONE || sql_fail(own(store), err) ||
           name_store(store, err);
}

bool store_delete(struct store *store, struct span name, struct span args, struct error *err)
{
    AUTO(sql_reset)
    sqlite3_stmt *statement =
        prepare_with_key(store, "DELETE FROM kern_db WHERE " SAME_KEY_SQL, name, args, err);
    return statement && finish(store, statement, err);
}

bool store_delete_prefixed(struct store *store, struct span name, const char *prefix,
                           const struct store_key *keep, struct error *err)
{
    AUTO(sql_reset)
    sqlite3_stmt *statement =
        prepare_with_key(store,
                         "DELETE FROM kern_db WHERE kernel_name = ?1 AND "
                         "kernel_args >= ?2 AND kernel_args < ?2 || char(128) AND rowid IS NOT ?3",
                         name, span_of(prefix), err);
    if (statement && keep)
        sqlite3_bind_int64(statement, 3, keep->id);
    return statement && finish(store, statement, err);
}

bool store_insert(struct store *store, struct store_key *key, const struct blob *blob,
                  struct error *err)
{
    if (!store_delete(store, key->name, key->args, err))
        return false;
    struct md5_text hash = md5_format(blob->info.md5);
    AUTO(sql_reset)
    sqlite3_stmt *statement =
        prepare_with_key(store, INSERT_SQL "VALUES(?1, ?2, ?3, ?4, ?5)", key->name, key->args, err);
    if (!statement)
        return false;
    sql_bind_blob(statement, 3, buffer_span(&blob->bytes));
    sql_bind_text(statement, 4, span_of(hash.text));
    sqlite3_bind_int64(statement, 5, blob->codec == CODEC_RAW ? 0 : blob->info.size);
    if (!finish(store, statement, err))
        return false;
    key->id = sqlite3_last_insert_rowid(own(store)->db);
    return true;
}

bool store_copy(struct store *store, const struct store_key *from, struct store_key *to,
                struct error *err)
{
    if (!store_delete(store, to->name, to->args, err))
        return false;
    AUTO(sql_reset)
    sqlite3_stmt *statement =
        prepare_with_key(store,
                         INSERT_SQL "SELECT ?1, ?2, kernel_blob, kernel_hash, uncompressed_size "
                                    "FROM kern_db WHERE rowid = ?3",
                         to->name, to->args, err);
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 3, from->id);
    if (!finish(store, statement, err))
        return false;
    to->id = sqlite3_last_insert_rowid(own(store)->db);
    return sqlite3_changes(own(store)->db) == 1 || refuse(err, ENOENT);
}

bool store_sync(struct store *store, struct error *err)
{
    /* A checkpoint syncs the database itself, so all that can be unsynced is in the WAL. */
    lock_check_io();
    sqlite3_file *wal = own(store) ? sql_file(own(store), SQLITE_FCNTL_JOURNAL_POINTER) : NULL;
    return !wal || wal->pMethods->xSync(wal, SQLITE_SYNC_NORMAL) == SQLITE_OK ||
           fail_because(err, CAUSE_UNREADABLE, EIO,
                        "cannot sync its write-ahead log" REMEDY "check the disk") ||
           name_store(store, err);
}

bool store_checkpoint(struct store *store)
{
    if (store->access != STORE_WRITABLE || !own(store) ||
        !database_of(store)->tracker.checked.stamp.wal_size)
        return true;
    lock_check_io();
    return change_checkpoint(&database_of(store)->tracker);
}

bool store_vacuum(struct store *store, struct error *err)
{
    lock_check_io();
    if (!own(store))
        return fail_at(err, EBUSY, store->path, "it is being replaced");
    if (!enter_wal_mode(store, err) || !sql_run(own(store), "PRAGMA temp_store=FILE; VACUUM", err))
        return name_store(store, err);
    change_own_write(&database_of(store)->tracker);
    return true;
}

uint64_t store_free_bytes(const struct store *store)
{
    struct file_head start = {0};
    struct error ignored;
    descriptor_read_head(store->path, &store->opened, &start, &ignored);
    const struct span head = {start.bytes, start.size};
    uint64_t page_size = database_header_word(head, 16) >> 16;
    uint64_t bytes = (page_size == 1 ? 65536 : page_size) * database_header_word(head, 36);
    return bytes < (uint64_t)store->opened.size ? bytes : 0;
}

bool store_destroy(struct store *store, struct error *err)
{
    return change_remove_file(store, "", err) && change_remove_file(store, "-wal", err) &&
           change_remove_file(store, "-shm", err);
}
