/* Tells a store from what users mistake for one. */
#include "store/internal.h"

#include "base/text.h"
#include "store/formats/schema.h"

#include <endian.h>
#include <strings.h>

static const struct format *const formats[] = {&miopen_format, &rocfft_format};

static uint32_t header_word(const char *header, size_t offset)
{
    uint32_t word;
    memcpy(&word, header + offset, sizeof word);
    return be32toh(word);
}

/* The size that the header declares, or 0 if its page count is out of date. */
static uint64_t declared_size(const char *header)
{
    uint32_t page_size = header_word(header, 16) >> 16;
    if (header_word(header, 24) != header_word(header, 92))
        return 0;
    return (uint64_t)header_word(header, 28) * (page_size == 1 ? 65536 : page_size);
}

static bool name_other_file(struct span head, struct error *err)
{
    if (span_starts(head, "\xef\xbb\xbf"))
        head = span_skip(head, 3);
    if (span_starts(head, "version https://git-lfs"))
        return fail_because(err, CAUSE_LFS_POINTER, EINVAL,
                            "a Git LFS pointer, not the store itself" REMEDY
                            "run `git lfs pull` in its repository");
    if (memmem(head.data, head.size, "outs:", 5) && memmem(head.data, head.size, "md5:", 4))
        return fail_because(err, CAUSE_DVC_POINTER, EINVAL,
                            "a DVC pointer, not the store itself" REMEDY
                            "run `dvc pull` in its repository");
    enum codec codec = codec_detect(head);
    if (codec != CODEC_RAW) {
        error_set(err, EINVAL, NULL, "compressed with %s" REMEDY "unpack it first",
                  codec_name(codec));
        err->cause = CAUSE_COMPRESSED;
        err->detail = codec_name(codec);
        return false;
    }
    return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                        "not an SQLite database" REMEDY
                        "give a kernel store, such as a .kdb or .ukdb file");
}

/* Before any SQL runs: a later version may have other tables, or need a later SQLite. */
static bool recognise_pack(struct store *store, const char *header, struct error *err)
{
    if (header_word(header, 68) != PACK_APPLICATION_ID)
        return true;
    uint32_t version = header_word(header, 60);
    if (version > PACK_VERSION)
        return fail_because(
            err, CAUSE_NEWER_FORMAT, EINVAL,
            "a pack of format version %u, and this release reads up to version %d" REMEDY
            "upgrade kdbfs, or have a newer `kdb merge` turn it into a .kdb",
            version, PACK_VERSION);
    store->format = &pack_format;
    return version > 0 ||
           fail_because(err, CAUSE_DAMAGED, EIO, "damaged pack (it has no format version)");
}

bool recognise_header(struct connection *connection, struct error *err)
{
    static const char magic[] = "SQLite format 3";
    const struct stamp *stamp = &connection->store->opened;
    /* Through SQLite's own descriptor: closing another would drop the file's locks. */
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    char header[512] = {0};
    struct span head = span_head((struct span){header, sizeof header}, (size_t)stamp->size);
    if (!file || !file->pMethods || file->pMethods->xRead(file, header, (int)head.size, 0))
        return fail_because(err, CAUSE_UNREADABLE, EIO,
                            "cannot read its header" REMEDY "check the disk");
    if (memcmp(header, magic, span_head(head, sizeof magic).size) != 0)
        return name_other_file(head, err);
    if (head.size < sizeof header || (!stamp->wal_size && !connection->store->salvage &&
                                      declared_size(header) > (uint64_t)stamp->size))
        return fail_because(err, CAUSE_TRUNCATED, EINVAL,
                            "truncated: the database ends early, after %lld bytes" REMEDY
                            "copy or download it again",
                            (long long)stamp->size);
    return recognise_pack(connection->store, header, err);
}

const struct format *recognise_format(struct connection *connection, struct error *err)
{
    /* Views and virtual tables have no root page. They would run the store's own SQL. */
    AUTO(sql_finalize)
    sqlite3_stmt *tables = sql_prepare_once(
        connection, "SELECT name, type = 'table' AND rootpage > 0 FROM sqlite_master", err);
    if (!tables)
        return NULL;
    bool any = false;
    bool tuning = false;
    int result;
    while ((result = sqlite3_step(tables)) == SQLITE_ROW) {
        struct span name;
        any = true;
        if (!sql_bytes(tables, 0, &name, err))
            return NULL;
        if (!name.data || !sqlite3_column_int(tables, 1))
            continue;
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            if (name.size == strlen(formats[i]->table) &&
                strncasecmp(name.data, formats[i]->table, name.size) == 0)
                return formats[i];
        tuning |= span_is(name, "perf_db");
    }
    if (result != SQLITE_DONE) {
        sql_fail(connection, err);
    } else if (tuning) {
        error_set(err, EINVAL, NULL,
                  "one of MIOpen's tuning databases, which hold no kernels" REMEDY
                  "give the .kdb file of the same name, and rename this one back to .db");
        err->cause = CAUSE_TUNING;
    } else {
        error_set(err, EINVAL, NULL,
                  "an SQLite database with no kern_db table" REMEDY
                  "give a kernel store, such as a .kdb or .ukdb file");
        err->cause = any ? CAUSE_NO_TABLE : CAUSE_EMPTY;
    }
    return NULL;
}

static bool fail_no_rowid(const char *table, struct error *err)
{
    return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                        "its %s table has no row ids" REMEDY "give a real kernel store", table);
}

static bool check_rowid(struct connection *connection, const char *table, struct error *err)
{
    AUTO_FREE char *sql = allocated(text_format("SELECT rowid FROM %s", table), err);
    AUTO(sql_finalize)
    sqlite3_stmt *statement = sql ? sql_prepare_once(connection, sql, err) : NULL;
    return statement || (err->cause == CAUSE_DAMAGED && fail_no_rowid(table, err));
}

bool recognise_columns(struct connection *connection, const char *const *names, bool *found,
                       size_t count, struct error *err)
{
    const char *table = connection->store->format->table;
    AUTO_FREE char *sql = allocated(text_format("PRAGMA table_xinfo(%s)", table), err);
    AUTO(sql_finalize) sqlite3_stmt *columns = sql ? sql_prepare_once(connection, sql, err) : NULL;
    if (!columns)
        return false;
    int result;
    while ((result = sqlite3_step(columns)) == SQLITE_ROW) {
        struct span name;
        if (!sql_bytes(columns, 1, &name, err))
            return false;
        if (sqlite3_column_int(columns, 6))
            return fail_because(
                err, CAUSE_NO_TABLE, EINVAL,
                "its %s table has computed columns" REMEDY "give a real kernel store", table);
        if (name.data && strcasecmp(name.data, "rowid") == 0)
            return fail_no_rowid(table, err);
        for (size_t i = 0; name.data && i < count; i++)
            found[i] |= strcasecmp(name.data, names[i]) == 0;
    }
    return (result == SQLITE_DONE || sql_fail(connection, err)) &&
           check_rowid(connection, table, err);
}
