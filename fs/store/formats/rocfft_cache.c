#include "store/formats/rocfft_cache.h"

#include "base/digest.h"
#include "base/text.h"
#include "store/formats/rocfft.h"
#include "store/sqlite/foreign.h"

#define SCHEMA                                                                                     \
    "CREATE TABLE IF NOT EXISTS cache_v1 (kernel_name TEXT NOT NULL, arch TEXT NOT NULL, "         \
    "hip_version INTEGER NOT NULL, generator_sum BLOB NOT NULL, code BLOB NOT NULL, "              \
    "timestamp INTEGER NOT NULL, PRIMARY KEY (kernel_name, arch, hip_version, generator_sum))"

struct rocfft_cache {
    struct foreign file;
    const char *path; /* borrowed */
};

static bool named(const struct rocfft_cache *cache, bool ok, struct error *err)
{
    if (!ok)
        error_at(err, cache->path);
    return ok;
}

struct rocfft_cache *rocfft_cache_open(const char *path, bool make, struct error *err)
{
    if (!make && access(path, F_OK) != 0) {
        refuse(err, ENOENT);
        return NULL;
    }
    AUTO(rocfft_cache_close) struct rocfft_cache *cache = allocated(calloc(1, sizeof *cache), err);
    if (!cache)
        return NULL;
    cache->path = path;
    /* Even to read: a writer that was killed leaves a journal, which must be rolled back. */
    bool opened = foreign_open(&cache->file, path, make ? FOREIGN_CREATE : FOREIGN_WRITE, err);
    return named(cache, opened, err) ? STEAL(cache) : NULL;
}

void rocfft_cache_close(struct rocfft_cache **cache)
{
    if (*cache)
        foreign_close(&(*cache)->file);
    free(STEAL(*cache));
}

bool rocfft_cache_scan(struct rocfft_cache *cache, store_visitor *visit, void *context,
                       struct error *err)
{
    struct connection *connection = cache->file.connection;
    int64_t tables;
    if (!sql_number(connection, "SELECT count(*) FROM sqlite_master WHERE name = 'cache_v1'",
                    &tables, err))
        return named(cache, false, err);
    if (!tables)
        return true;
    AUTO(sql_reset)
    sqlite3_stmt *row = sql_prepare(connection, "SELECT " ROCFFT_KEY_COLUMNS " FROM cache_v1", err);
    while (row && sql_step_to_row(connection, row, err)) {
        AUTO_BUFFER struct buffer args = {0};
        struct store_key key;
        if (!rocfft_read_key(row, &key, &args, err) ||
            (key.args.data && !visit(context, &key, NULL, err)))
            return false;
    }
    return named(cache, row && sqlite3_errcode(connection->db) == SQLITE_DONE, err);
}

bool rocfft_cache_is_copy(struct rocfft_cache *cache, int64_t id)
{
    struct error ignored;
    AUTO(sql_reset)
    sqlite3_stmt *row =
        sql_find(cache->file.connection,
                 "SELECT 1 FROM cache_v1 WHERE rowid = ?1 AND timestamp = 0", id, &ignored);
    return row != NULL;
}

bool rocfft_cache_begin(struct rocfft_cache *cache, struct error *err)
{
    return named(cache, sql_run(cache->file.connection, "BEGIN IMMEDIATE;" SCHEMA, err), err);
}

bool rocfft_cache_commit(struct rocfft_cache *cache, struct error *err)
{
    return named(cache, sql_run(cache->file.connection, "COMMIT", err), err);
}

static bool take_field(struct span *rest, const char *name, struct span *value)
{
    *value = span_split(rest, ' ');
    bool found = span_starts(*value, name);
    *value = span_skip(*value, strlen(name));
    return found;
}

static bool add_hex(struct buffer *bytes, struct span digits)
{
    for (uint64_t byte; digits.size; digits = span_skip(digits, 2)) {
        if (digits.size < 2 || !text_number(span_head(digits, 2), 16, UINT8_MAX, &byte))
            return false;
        buffer_add(bytes, (struct span){(const char[]){(char)byte}, 1});
    }
    return true;
}

bool rocfft_cache_add_copy(struct rocfft_cache *cache, const struct store_key *key,
                           struct span code, bool *added, struct error *err)
{
    struct span rest = key->args, arch, version, digits;
    AUTO_BUFFER struct buffer sum = {0};
    uint64_t number;
    *added = false;
    if (!take_field(&rest, "arch=", &arch) || !take_field(&rest, "hip_version=", &version) ||
        !take_field(&rest, "generator_sum=", &digits) || rest.data ||
        !text_number(version, 10, INT64_MAX, &number) || !add_hex(&sum, digits))
        return true;
    AUTO(sql_reset)
    sqlite3_stmt *insert = sql_prepare(
        cache->file.connection,
        "INSERT OR IGNORE INTO cache_v1(kernel_name, arch, hip_version, generator_sum, code, "
        "timestamp) VALUES(?1, ?2, ?3, ?4, ?5, 0)",
        err);
    if (!insert || !buffer_ok(&sum, err))
        return named(cache, false, err);
    sql_bind_text(insert, 1, key->name);
    sql_bind_text(insert, 2, arch);
    sqlite3_bind_int64(insert, 3, (int64_t)number);
    sql_bind_blob(insert, 4, buffer_span(&sum));
    sql_bind_blob(insert, 5, code);
    if (!foreign_step(&cache->file, insert, err))
        return named(cache, false, err);
    *added = sqlite3_changes(cache->file.connection->db) > 0;
    return true;
}

bool rocfft_cache_remove_copy(struct rocfft_cache *cache, int64_t id, struct error *err)
{
    AUTO(sql_reset)
    sqlite3_stmt *statement = sql_prepare(
        cache->file.connection, "DELETE FROM cache_v1 WHERE rowid = ?1 AND timestamp = 0", err);
    if (statement)
        sqlite3_bind_int64(statement, 1, id);
    return named(cache, statement && foreign_step(&cache->file, statement, err), err);
}

uint64_t rocfft_digest(const struct store_key *key)
{
    return digest_of(key->args, digest_of(key->name, 0));
}
