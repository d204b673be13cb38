/*
 * Reads rocFFT's `cache_v1` table. Its key has four parts; all but the name are spelled out as the
 * row's args. The objects are raw, and have no checksum.
 */
#include "store/formats/rocfft.h"

#include "base/bounds.h"
#include "store/sqlite/database.h"

#define KEYS_SQL "SELECT " ROCFFT_KEY_COLUMNS " FROM cache_v1"
#define ROW_SQL(rest)                                                                              \
    "SELECT " ROCFFT_KEY_COLUMNS ", typeof(code), length(code)" rest                               \
    " FROM cache_v1 WHERE rowid = ?1"

enum column {
    ID,
    NAME,
    ARCH,
    HIP_VERSION,
    GENERATOR_SUM,
    CODE_TYPE,
    CODE_SIZE,
    CODE
};

bool rocfft_read_key(sqlite3_stmt *statement, struct store_key *key, struct buffer *args,
                     struct error *err)
{
    struct span target;
    struct span sum;
    *key = (struct store_key){.id = sqlite3_column_int64(statement, ID), .arch = span_of("")};
    if (!sql_bytes(statement, NAME, &key->name, err) || !sql_bytes(statement, ARCH, &target, err) ||
        !sql_bytes(statement, GENERATOR_SUM, &sum, err))
        return false;
    if (!key->name.data || !target.data || key->name.size + target.size + sum.size > KEY_MAX / 2)
        return true;
    buffer_add_text(args, "arch=");
    buffer_add(args, target);
    buffer_printf(args,
                  " hip_version=%lld generator_sum=", sqlite3_column_int64(statement, HIP_VERSION));
    buffer_add(args, sum);
    key->args = buffer_span(args);
    key->arch = span_split(&target, ':'); /* "gfx90a:sramecc+:xnack-" is a gfx90a */
    return buffer_ok(args, err);
}

static bool visit_row(sqlite3_stmt *statement, struct scan *scan, struct error *err)
{
    AUTO_BUFFER struct buffer args = {0};
    struct store_key key;
    return rocfft_read_key(statement, &key, &args, err) &&
           scan->visit(scan->context, &key, NULL, err);
}

static bool rocfft_scan(struct scan *scan, struct error *err)
{
    return scan_rows(scan, KEYS_SQL, KEYS_SQL " WHERE rowid >= ?1 ORDER BY rowid", visit_row, err);
}

static bool read_code(sqlite3_stmt *statement, bool with_bytes, struct blob *blob,
                      struct error *err)
{
    struct span type;
    struct span code = {NULL, 0};
    if (!sql_bytes(statement, CODE_TYPE, &type, err) ||
        (with_bytes && !sql_bytes(statement, CODE, &code, err)))
        return false;
    int64_t size = sqlite3_column_int64(statement, CODE_SIZE);
    if (!span_is(type, "blob") || size > (int64_t)OBJECT_MAX)
        return fail(err, EIO, "its code is not a blob of at most %zu MiB", OBJECT_MAX / MIB);
    blob->info.size = (uint32_t)size;
    if (with_bytes)
        buffer_add(&blob->bytes, code);
    return buffer_ok(&blob->bytes, err);
}

static bool rocfft_read(struct connection *connection, const struct store_key *key, bool with_bytes,
                        struct blob *blob, struct error *err)
{
    const char *sql = with_bytes ? ROW_SQL(", code") : ROW_SQL("");
    AUTO(sql_reset) sqlite3_stmt *row = sql_find(connection, sql, key->id, err);
    AUTO_BUFFER struct buffer args = {0};
    struct store_key found;
    if (!row || !rocfft_read_key(row, &found, &args, err))
        return false;
    if (!span_equal(found.name, key->name) || !span_equal(found.args, key->args))
        return refuse(err, ESTALE);
    return read_code(row, with_bytes, blob, err);
}

static bool rocfft_open(struct store *store, struct span head, struct error *err)
{
    static const struct key_table table = {"cache_v1", "SELECT max(rowid) FROM cache_v1",
                                           rocfft_scan, rocfft_read};
    static const char *const names[] = {"kernel_name", "arch", "hip_version", "generator_sum",
                                        "code"};
    bool found[COUNT_OF(names)] = {0};
    struct connection *connection = database_connect(store, head, &table, err);
    if (!connection || !database_find_columns(connection, names, found, COUNT_OF(names), err))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!found[i])
            return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                                "its cache_v1 table has no %s column, so it is not rocFFT's" REMEDY
                                "give a kernel store",
                                names[i]);
    return database_start(store, err);
}

const struct format rocfft_format = {
    .traits = {"rocFFT's kernel cache", "rocFFT", .edited_in_place = true, .portable_blobs = true},
    .state_size = sizeof(struct database),
    .probe = database_probe,
    .open = rocfft_open,
    .close = database_close,
    DATABASE_OPERATIONS,
};
