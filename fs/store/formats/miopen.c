/* Reads MIOpen's `kern_db` table, in each schema that it has had. */
#include "base/bounds.h"
#include "base/log.h"
#include "store/formats/carve.h"
#include "store/sqlite/database.h"

#include <ctype.h>

struct miopen_store {
    struct database database;
    bool warned_of_keys; /* belongs to whoever scans */
};

enum column {
    NAME,
    ARGS,
    BLOB_TYPE,
    BLOB_SIZE,
    HASH,
    SIZE,
    BLOB
};

#define ROW_SQL(rest)                                                                              \
    "SELECT kernel_name, kernel_args, typeof(kernel_blob), length(kernel_blob), " rest             \
    " FROM kern_db WHERE rowid = ?1"

/* By whether the table has hashes, then by whether the blob is wanted. */
static const char *const row_sql[2][2] = {
    {ROW_SQL("NULL, 0"), ROW_SQL("NULL, 0, kernel_blob")},
    {ROW_SQL("kernel_hash, uncompressed_size"),
     ROW_SQL("kernel_hash, uncompressed_size, kernel_blob")},
};

/* Finds the key's row with a query by id that starts with the name and the args. */
static sqlite3_stmt *find_row(struct connection *connection, const char *sql,
                              const struct store_key *key, struct error *err)
{
    AUTO(sql_reset) sqlite3_stmt *row = sql_find(connection, sql, key->id, err);
    struct span name, args;
    return row && sql_bytes(row, NAME, &name, err) && sql_bytes(row, ARGS, &args, err) &&
                   ((span_equal(name, key->name) && span_equal(args, key->args)) ||
                    refuse(err, ESTALE))
               ? STEAL(row)
               : NULL;
}

/* SQLite cannot tell damage at the end of an overflow chain, so the table has to agree. */
static bool confirm_key(struct connection *connection, const struct store_key *key,
                        struct error *err)
{
    static const char sql[] = "SELECT kernel_name, kernel_args FROM kern_db WHERE rowid = ?1";
    AUTO(sql_reset) sqlite3_stmt *row = find_row(connection, sql, key, err);
    return row || (err->code == ESTALE && err->cause != CAUSE_UNREADABLE &&
                   fail_because(err, CAUSE_DAMAGED, EIO,
                                "damaged database (its index and its table disagree)"));
}

static bool read_key(sqlite3_stmt *statement, struct scan *scan, struct error *err)
{
    struct store_key key = {.id = sqlite3_column_int64(statement, 0)};
    if (!sql_bytes(statement, 1, &key.name, err) || !sql_bytes(statement, 2, &key.args, err))
        return false;
    if (key.name.size + key.args.size > scan->inline_max &&
        !confirm_key(scan->connection, &key, err))
        return false;
    if (key.name.data && key.args.data && key.name.size <= KEY_MAX && key.args.size <= KEY_MAX)
        return scan->visit(scan->context, &key, NULL, err);
    scan->keyless++;
    return true;
}

/* The table is faster to scan than an index that overflows its pages. */
static bool has_long_keys(struct connection *connection, int64_t inline_max)
{
    int64_t length = 0;
    struct error ignored; /* The scan meets the same damage, and deals with it. */
    return sql_number(connection,
                      "SELECT avg(n) FROM (SELECT length(kernel_name) + length(kernel_args) AS n"
                      " FROM kern_db ORDER BY rowid LIMIT 32)",
                      &length, &ignored) &&
           length > inline_max;
}

static bool scan_by_sql(struct scan *scan, struct error *err)
{
#define KEYS_SQL "SELECT rowid, kernel_name, kernel_args FROM kern_db"
    int64_t page_size;
    if (!sql_number(scan->connection, "PRAGMA page_size", &page_size, err))
        return false;
    int64_t inline_max = page_size / 4 - 48;
    bool by_index = !scan->after && !has_long_keys(scan->connection, inline_max);
    scan->inline_max = by_index ? (size_t)inline_max : SIZE_MAX;
    /* The unique index covers this query, so SQLite leaves the table and its blobs alone. */
    bool scanned = scan_rows(scan, by_index ? KEYS_SQL : NULL,
                             KEYS_SQL " WHERE rowid >= ?1 ORDER BY rowid", read_key, err);
    struct miopen_store *state = scan->connection->store->state;
    if (scan->keyless && !state->warned_of_keys)
        log_warning("%s: left out %zu rows whose name or args is not text of at most %zu MiB",
                    scan->connection->store->path, scan->keyless, KEY_MAX / MIB);
    state->warned_of_keys |= scan->keyless > 0;
    return scanned;
}

static bool miopen_scan(struct scan *scan, struct error *err)
{
    const struct store *store = scan->connection->store;
    if (database_of(store)->pool.schemaless)
        return carve_scan(scan, err);
    if (scan_by_sql(scan, err))
        return true;
    /* With a WAL, the file's own pages may be out of date. */
    if (store->salvage && err->cause == CAUSE_DAMAGED && !store->opened.wal_size) {
        struct error damage = *err;
        if (carve_scan(scan, err))
            *err = damage;
    }
    return false;
}

static bool read_hash(sqlite3_stmt *statement, struct blob *blob, struct error *err)
{
    struct span hash;
    if (!sql_bytes(statement, HASH, &hash, err))
        return false;
    char lower[MD5_DIGITS] = {0};
    for (size_t i = 0; i < hash.size && i < MD5_DIGITS; i++)
        lower[i] = (char)tolower((unsigned char)hash.data[i]);
    struct span digits = {lower, MD5_DIGITS};
    if (hash.size != MD5_DIGITS || !md5_parse(digits, &blob->info.md5))
        return fail(err, EIO, "its kernel_hash is not an md5");
    if (!span_equal(hash, digits))
        blob->rejection = "its md5 is in upper case";
    blob->info.hashed = true;
    return true;
}

static bool read_size(sqlite3_stmt *statement, struct blob *blob, struct error *err)
{
    struct span type;
    if (!sql_bytes(statement, BLOB_TYPE, &type, err))
        return false;
    if (!span_is(type, "blob"))
        return fail(err, EIO, "its kernel_blob is %.*s, not a blob", SPAN_BRIEF(type));
    if (sqlite3_column_type(statement, SIZE) != SQLITE_INTEGER)
        return fail(err, EIO, "its uncompressed_size is not a number");
    int64_t declared = sqlite3_column_int64(statement, SIZE);
    int64_t size = declared ? declared : sqlite3_column_int64(statement, BLOB_SIZE);
    if (size < 0 || size > (int64_t)OBJECT_MAX)
        return fail(err, EIO, "its size of %lld bytes is outside the limit of %zu MiB",
                    (long long)size, OBJECT_MAX / MIB);
    blob->info.size = (uint32_t)size;
    return true;
}

static bool read_bytes(sqlite3_stmt *statement, struct blob *blob, struct error *err)
{
    struct span bytes;
    if (!sql_bytes(statement, BLOB, &bytes, err))
        return false;
    /* Size 0 means raw, whatever the bytes look like: users store compressed files too. */
    bool sized = sqlite3_column_int64(statement, SIZE) != 0;
    blob->codec = sized ? codec_detect(bytes) : CODEC_RAW;
    if (sized && blob->codec == CODEC_RAW)
        blob->rejection = "its blob is raw, yet it has an uncompressed_size";
    if (blob->codec == CODEC_ZSTD)
        blob->rejection = "its blob is zstd, and MIOpen reads only bzip2";
    buffer_add(&blob->bytes, bytes);
    return buffer_ok(&blob->bytes, err);
}

static bool miopen_read(struct connection *connection, const struct store_key *key, bool with_bytes,
                        struct blob *blob, struct error *err)
{
    if (connection->store->salvage && key->id >= STORE_CARVED_ID)
        return carve_read(connection, key->id, with_bytes, blob, err);
    bool has_hashes = database_of(connection->store)->current_schema;
    AUTO(sql_reset)
    sqlite3_stmt *row = find_row(connection, row_sql[has_hashes][with_bytes], key, err);
    return row && read_size(row, blob, err) && (!has_hashes || read_hash(row, blob, err)) &&
           (!with_bytes || read_bytes(row, blob, err));
}

static bool check_columns(struct connection *connection, struct error *err)
{
    static const char *const names[] = {"kernel_name", "kernel_args", "kernel_blob", "kernel_hash",
                                        "uncompressed_size"};
    bool found[COUNT_OF(names)] = {0};
    if (!database_find_columns(connection, names, found, COUNT_OF(names), err))
        return false;
    bool has_hashes = database_of(connection->store)->current_schema = found[3] || found[4];
    for (size_t i = 0; i < (has_hashes ? COUNT_OF(names) : 3); i++)
        if (!found[i])
            return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                                "its kern_db table has no %s column" REMEDY
                                "give a store that MIOpen made",
                                names[i]);
    return true;
}

static bool miopen_open(struct store *store, struct span head, struct error *err)
{
    static const struct key_table table = {"kern_db", "SELECT max(rowid) FROM kern_db", miopen_scan,
                                           miopen_read};
    bool has_header = database_probe(head);
    struct connection *connection =
        database_connect(store, has_header ? head : span_of(""), &table, err);
    if (!connection)
        return false;
    if (!has_header || !check_columns(connection, err)) {
        /* Rows may outlast the first page, and carve.c knows them by their shape. */
        if (!store->salvage || store->opened.wal_size || (has_header && err->code != EIO))
            return false;
        database_of(store)->pool.schemaless = true;
    }
    return database_start(store, err);
}

const struct format miopen_format = {
    .traits = {"MIOpen's kernel store", .one_arch = true, .loadable = true, .portable_blobs = true},
    .state_size = sizeof(struct miopen_store),
    .carves = true,
    .probe = database_probe,
    .open = miopen_open,
    .close = database_close,
    .scan_after = database_scan_after,
    DATABASE_OPERATIONS,
};
