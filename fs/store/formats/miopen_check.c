#include "store/formats/miopen_check.h"

#include "base/bounds.h"
#include "store/sqlite/database.h"

#include <bzlib.h>

/* MIOpen converts each column to the type it expects, and takes the size as an upper bound. */
static bool judge_row(sqlite3_stmt *statement, enum verdict *verdict, struct error *err)
{
    const char *blob = sqlite3_column_blob(statement, 0);
    struct span code = {blob ? blob : "", (size_t)sqlite3_column_bytes(statement, 0)};
    int64_t declared = sqlite3_column_int64(statement, 2);
    AUTO_BUFFER struct buffer decoded = {0};
    if (declared != 0) {
        unsigned size = (unsigned)declared < OBJECT_MAX ? (unsigned)declared : OBJECT_MAX;
        char *room = buffer_reserve(&decoded, size);
        int status = room ? BZ2_bzBuffToBuffDecompress(room, &size, (char *)code.data,
                                                       (unsigned)code.size, 0, 0)
                          : BZ_MEM_ERROR;
        if (status != BZ_OK)
            return status != BZ_MEM_ERROR || fail_memory(err);
        code = (struct span){room, size};
    }
    struct span hash;
    if (!sql_bytes(statement, 1, &hash, err))
        return false;
    if (span_is(hash, md5_format(md5_of(code)).text))
        *verdict = code.size ? VERDICT_LOADS : VERDICT_MISSES;
    return true;
}

bool check_as_miopen(struct store *store, int64_t id, enum verdict *verdict, struct error *err)
{
    static const char *const sql =
        "SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db WHERE rowid = ?1";
    *verdict = VERDICT_THROWS;
    AUTO(pool_return) struct connection *connection = pool_take(&database_of(store)->pool, err);
    AUTO(sql_reset)
    sqlite3_stmt *statement = connection ? sql_find(connection, sql, id, err) : NULL;
    return statement ? judge_row(statement, verdict, err) : err->code != ENOMEM;
}

bool journal_is_wal(const char *path)
{
    struct stamp file;
    struct file_head head = {0};
    struct error ignored;
    return stamp_take(path, &file) && descriptor_read_head(path, &file, &head, &ignored) &&
           head.bytes[READ_VERSION_OFFSET] == 2;
}

bool store_is_plain(const struct store *store)
{
    return !is_shared(store) && store->format->traits.loadable &&
           database_of(store)->current_schema && !journal_is_wal(store->path);
}

bool journal_is_missing(const char *path)
{
    struct stat status;
    AUTO_FREE char *real = realpath(path, NULL);
    return real && stat(real, &status) == 0 && S_ISREG(status.st_mode) && journal_is_wal(real) &&
           access(sidecar_of(real, "-wal").path, F_OK) != 0;
}
