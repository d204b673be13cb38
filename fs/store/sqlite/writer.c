#include "store/sqlite/writer.h"

#include "base/owner.h"
#include "store/formats/schema.h"
#include "store/internal.h"

#define INSERT_SQL                                                                                 \
    "INSERT INTO kern_db(kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size) "

/* A key that some other tool stored as a blob is listed, so it must be found too. */
#define SAME_KEY_SQL                                                                               \
    "kernel_name IN (?1, CAST(?1 AS BLOB)) AND kernel_args IN (?2, CAST(?2 AS BLOB))"

static bool name_store(const struct store *store, struct error *err)
{
    error_at(err, store->path);
    return false;
}

bool blob_encode(struct buffer *object, struct blob *blob, struct error *err)
{
    AUTO_BUFFER struct buffer raw = *object;
    *object = (struct buffer){0};
    *blob = (struct blob){.info = {md5_of(buffer_span(&raw)), (uint32_t)raw.size, true}};
    if (!codec_bzip2(buffer_span(&raw), &blob->bytes, err))
        return false;
    blob->codec = blob->bytes.size ? CODEC_BZIP2 : CODEC_RAW;
    if (blob->codec == CODEC_RAW) {
        struct buffer unused = blob->bytes;
        blob->bytes = raw;
        raw = unused;
    }
    return true;
}

static bool enter_wal_mode(struct store *store, struct error *err)
{
    if (store->in_wal_mode)
        return true;
    AS_OWNER_OF(store->path);
    AUTO(sql_finalize)
    sqlite3_stmt *statement = sql_prepare_once(store->own, "PRAGMA journal_mode=WAL", err);
    struct span mode;
    if (!statement || !sql_step_to_row(store->own, statement, err) ||
        !sql_bytes(statement, 0, &mode, err))
        return false;
    if (!span_is(mode, "wal"))
        return fail(err, EIO, "its filesystem does not support WAL mode" REMEDY "use a local disk");
    /* The switch commits as the statement ends. */
    if (sqlite3_step(statement) != SQLITE_DONE)
        return sql_fail(store->own, err);
    store->in_wal_mode = sql_run(store->own,
                                 "PRAGMA synchronous=NORMAL; PRAGMA journal_size_limit=4194304;"
                                 "PRAGMA cache_size=-1024; SELECT 1 FROM sqlite_master LIMIT 1",
                                 err);
    return store->in_wal_mode;
}

static bool begin(struct store *store, bool durable, struct error *err)
{
    if (!enter_wal_mode(store, err))
        return false;
    if (durable != store->durable &&
        !sql_run(store->own, durable ? "PRAGMA synchronous=FULL" : "PRAGMA synchronous=NORMAL",
                 err))
        return false;
    store->durable = durable;
    return sql_number(store->own, "BEGIN IMMEDIATE", &(int64_t){0}, err);
}

static bool create_schema(struct store *store, struct error *err)
{
    if (!stamp_take(store->path, &store->opened))
        return fail_errno(err, "cannot reach it");
    store->own = connection_new(store, err);
    if (!store->own)
        return false;
    sqlite3_busy_timeout(store->own->db, 0);
    int64_t objects;
    /* MIOpen may be doing the same just now. */
    return begin(store, true, err) &&
           sql_number(store->own, "SELECT count(*) FROM sqlite_master", &objects, err) &&
           (objects || sql_run(store->own, MIOPEN_TABLE_SQL ";" MIOPEN_INDEX_SQL, err)) &&
           sql_run(store->own, "COMMIT", err);
}

bool store_prepare(const char *path, struct error *err)
{
    AUTO_FREE char *copy = allocated(strdup(path), err);
    if (!copy)
        return false;
    struct store store = {.path = copy, .access = STORE_WRITABLE};
    bool created = create_schema(&store, err) || name_store(&store, err);
    connection_destroy(store.own);
    return created;
}

bool store_begin(struct store *store, bool durable, struct error *err)
{
    if (!store->own)
        return fail_at(err, EBUSY, store->path, "it is being replaced");
    if (store->format != &miopen_format || !store->has_hashes)
        return fail_at(err, EROFS, store->path,
                       "not in the schema that MIOpen writes today" REMEDY
                       "choose another place with -o userdb=DIR");
    return begin(store, durable, err) || name_store(store, err);
}

bool store_commit(struct store *store, struct error *err)
{
    bool committed = sql_number(store->own, "COMMIT", &(int64_t){0}, err);
    follow_own_write(store);
    return committed || name_store(store, err);
}

void store_rollback(struct store *store)
{
    struct error err;
    if (!store->own || sqlite3_get_autocommit(store->own->db) ||
        sql_run(store->own, "ROLLBACK", &err))
        return;
    /* Closing needs no memory, and also ends the transaction. store_check then asks to reopen. */
    connection_destroy(STEAL(store->own));
}

static sqlite3_stmt *prepare_with_key(struct store *store, const char *sql, struct span name,
                                      struct span args, struct error *err)
{
    sqlite3_stmt *statement = sql_prepare(store->own, sql, err);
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
    return sqlite3_step(statement) == SQLITE_DONE || sql_fail(store->own, err) ||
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
    key->id = sqlite3_last_insert_rowid(store->own->db);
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
    to->id = sqlite3_last_insert_rowid(store->own->db);
    return sqlite3_changes(store->own->db) == 1 || refuse(err, ENOENT);
}

bool store_sync(struct store *store, struct error *err)
{
    /* A checkpoint syncs the database itself, so all that can be unsynced is in the log. */
    sqlite3_file *log = NULL;
    if (store->own)
        sqlite3_file_control(store->own->db, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods || log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK)
        return true;
    return fail_at(err, EIO, store->path,
                   "cannot sync its write-ahead log" REMEDY "check the disk");
}

bool store_checkpoint(struct store *store)
{
    if (store->access != STORE_WRITABLE || !store->own || !store->checked.stamp.wal_size)
        return true;
    /* Copy and sync first: only truncating keeps writers out. */
    sqlite3 *db = store->own->db;
    bool emptied =
        sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL) == SQLITE_OK &&
        sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) == SQLITE_OK;
    follow_own_write(store);
    return emptied;
}

bool store_destroy(struct store *store, struct error *err)
{
    return remove_beside(store, "", err) && remove_beside(store, "-wal", err) &&
           remove_beside(store, "-shm", err);
}
