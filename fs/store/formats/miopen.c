/* Reads MIOpen's `kern_db` table, in each schema that it has had. */
#include "store/internal.h"

#include "base/bounds.h"
#include "base/log.h"

#include <ctype.h>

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

static bool miopen_open(struct connection *connection, struct error *err)
{
    static const char *const names[] = {"kernel_name", "kernel_args", "kernel_blob", "kernel_hash",
                                        "uncompressed_size"};
    bool found[COUNT_OF(names)] = {0};
    if (!recognise_columns(connection, names, found, COUNT_OF(names), err))
        return false;
    connection->store->has_hashes = found[3] || found[4];
    for (size_t i = 0; i < (connection->store->has_hashes ? COUNT_OF(names) : 3); i++)
        if (!found[i])
            return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                                "its kern_db table has no %s column" REMEDY
                                "give a store that MIOpen made",
                                names[i]);
    return true;
}

/* Steps to the key's row, in a query by id that starts with the name and the args. */
static bool find_row(struct connection *connection, sqlite3_stmt *statement,
                     const struct store_key *key, struct error *err)
{
    sqlite3_bind_int64(statement, 1, key->id);
    struct span name;
    struct span args;
    return sql_step_to_row(connection, statement, err) && sql_bytes(statement, NAME, &name, err) &&
           sql_bytes(statement, ARGS, &args, err) &&
           ((span_equal(name, key->name) && span_equal(args, key->args)) || refuse(err, ESTALE));
}

struct scan {
    struct connection *connection;
    int64_t inline_max; /* a longer key spills out of its index page */
    bool by_index;
    store_visitor *visit;
    void *context;
    size_t keyless;
};

/* SQLite cannot tell damage at the end of an overflow chain, so the table has to agree. */
static bool confirm_key(struct connection *connection, const struct store_key *key,
                        struct error *err)
{
    AUTO(sql_reset)
    sqlite3_stmt *statement = sql_prepare(
        connection, "SELECT kernel_name, kernel_args FROM kern_db WHERE rowid = ?1", err);
    if (statement && find_row(connection, statement, key, err))
        return true;
    return err->code == ESTALE &&
           fail_because(err, CAUSE_DAMAGED, EIO,
                        "damaged database (its index and its table disagree)");
}

static bool read_key(sqlite3_stmt *statement, void *context, struct error *err)
{
    struct scan *scan = context;
    struct store_key key = {.id = sqlite3_column_int64(statement, 0)};
    if (!sql_bytes(statement, 1, &key.name, err) || !sql_bytes(statement, 2, &key.args, err))
        return false;
    if (scan->by_index && (int64_t)(key.name.size + key.args.size) > scan->inline_max &&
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

static bool scan_by_sql(struct connection *connection, store_visitor *visit, void *context,
                        struct error *err)
{
#define KEYS_SQL "SELECT rowid, kernel_name, kernel_args FROM kern_db"
    int64_t page_size;
    if (!sql_number(connection, "PRAGMA page_size", &page_size, err))
        return false;
    struct scan scan = {connection, page_size / 4 - 48, .visit = visit, .context = context};
    scan.by_index = !has_long_keys(connection, scan.inline_max);
    /* The unique index covers this query, so SQLite leaves the table and its blobs alone. */
    bool scanned = scan_rows(connection, scan.by_index ? KEYS_SQL : NULL,
                             KEYS_SQL " WHERE rowid >= ?1 ORDER BY rowid", read_key, &scan, err);
    if (scan.keyless && !connection->store->warned_of_keys)
        log_warning("%s: left out %zu rows whose name or args is not text of at most %zu MiB",
                    connection->store->path, scan.keyless, KEY_MAX / MIB);
    connection->store->warned_of_keys |= scan.keyless > 0;
    return scanned;
}

static bool miopen_scan(struct connection *connection, store_visitor *visit, void *context,
                        struct error *err)
{
    const struct store *store = connection->store;
    if (store->shapeless)
        return carve_scan(connection, visit, context, err);
    if (scan_by_sql(connection, visit, context, err))
        return true;
    /* With a log, the file's own pages may be out of date. */
    if (store->salvage && err->cause == CAUSE_DAMAGED && !store->opened.wal_size) {
        struct error damage = *err;
        if (carve_scan(connection, visit, context, err))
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
    bool has_hashes = connection->store->has_hashes;
    AUTO(sql_reset)
    sqlite3_stmt *statement = sql_prepare(connection, row_sql[has_hashes][with_bytes], err);
    return statement && find_row(connection, statement, key, err) &&
           read_size(statement, blob, err) && (!has_hashes || read_hash(statement, blob, err)) &&
           (!with_bytes || read_bytes(statement, blob, err));
}

const struct format miopen_format = {
    .id = STORE_MIOPEN,
    .table = "kern_db",
    .traits = {"MIOpen's kernel store", .one_arch = true, .loadable = true, .portable_blobs = true},
    .last_id_sql = "SELECT max(rowid) FROM kern_db",
    .open = miopen_open,
    .scan = miopen_scan,
    .read = miopen_read,
};
