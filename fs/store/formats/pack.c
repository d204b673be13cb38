/* Reads a pack, whose format docs/formats.md describes. */
#include "base/bounds.h"
#include "base/lock.h"
#include "store/formats/pack_checksum.h"
#include "store/schema.h"
#include "store/sqlite/connection.h"
#include "store/sqlite/database.h"

#include <zstd.h>

struct pack_store {
    struct database database;
    struct lock lock;
    ZSTD_DDict *dictionary; /* or NULL; fixed once it is loaded */
    bool dictionary_loaded;
};

/* A query for a row starts with these. */
enum column {
    ID,
    SIZE,
    HASH,
    FRAME,
    ARCH = FRAME,
    NAME,
    ARGS
};

#define INFO_SQL "SELECT keys.id, size, md5"

static bool read_info(sqlite3_stmt *statement, struct object_info *info, struct error *err)
{
    struct span hash;
    if (!sql_bytes(statement, HASH, &hash, err))
        return false;
    if (hash.size != sizeof info->md5.bytes)
        return fail(err, EIO, "its hash is not an md5");
    bool is_number = sqlite3_column_type(statement, SIZE) == SQLITE_INTEGER;
    int64_t size = sqlite3_column_int64(statement, SIZE);
    if (!is_number || size < 0 || size > (int64_t)OBJECT_MAX)
        return fail(err, EIO, "its size is not a number within the limit of %zu MiB",
                    OBJECT_MAX / MIB);
    *info = (struct object_info){.size = (uint32_t)size, .hashed = true};
    memcpy(info->md5.bytes, hash.data, hash.size);
    return true;
}

static bool read_key(sqlite3_stmt *statement, struct scan *scan, struct error *err)
{
    struct store_key key = {.id = sqlite3_column_int64(statement, ID)};
    if (!sql_bytes(statement, ARCH, &key.arch, err) ||
        !sql_bytes(statement, NAME, &key.name, err) || !sql_bytes(statement, ARGS, &key.args, err))
        return false;
    if (!key.arch.data || !key.name.data || !key.args.data || key.name.size > KEY_MAX ||
        key.args.size > KEY_MAX) {
        scan->keyless++;
        return true;
    }
    /* A doubtful size or md5 is left for store_measure, which says what is wrong with it. */
    struct object_info info;
    bool valid = read_info(statement, &info, err) && info.size > 0;
    return scan->visit(scan->context, &key, valid ? &info : NULL, err);
}

static bool pack_scan(struct scan *scan, struct error *err)
{
    return scan_rows(scan, NULL,
                     INFO_SQL ", arch, name, text FROM keys LEFT JOIN args ON args.id = keys.args"
                              " WHERE keys.id >= ?1 ORDER BY keys.id",
                     read_key, err) &&
           (!scan->keyless ||
            fail_because(err, CAUSE_DAMAGED, EIO,
                         "damaged pack (%zu of its keys lack an arch, a name or args)",
                         scan->keyless));
}

static bool make_dictionary(struct pack_store *store, sqlite3_stmt *statement, struct error *err)
{
    int64_t size = sqlite3_column_int64(statement, 0);
    if (size <= 0 || size > (int64_t)PACK_DICTIONARY_MAX)
        return fail(err, EIO, "its size is outside the limit of %zu MiB",
                    PACK_DICTIONARY_MAX / MIB);
    struct span frame;
    AUTO_BUFFER struct buffer bytes = {0};
    if (!sql_bytes(statement, 1, &frame, err) ||
        !codec_decode(CODEC_ZSTD, frame, (size_t)size, &bytes, err))
        return false;
    errno = 0;
    store->dictionary = ZSTD_createDDict(bytes.data, bytes.size);
    return store->dictionary ||
           (errno == ENOMEM ? fail_memory(err) : fail(err, EIO, "zstd cannot load it"));
}

/* With the first blob, so that a pack which is only listed costs nothing and decoding no I/O. */
static bool load_dictionary(struct connection *connection, struct error *err)
{
    struct pack_store *store = connection->store->state;
    GUARD(&store->lock);
    if (store->dictionary_loaded)
        return true;
    AUTO(sql_finalize)
    sqlite3_stmt *statement =
        sql_prepare_once(connection, "SELECT size, frame FROM dictionary", err);
    if (!statement)
        return false;
    store->dictionary_loaded = sql_step_to_row(connection, statement, err)
                                   ? make_dictionary(store, statement, err)
                                   : sqlite3_errcode(connection->db) == SQLITE_DONE;
    if (!store->dictionary_loaded)
        error_prefix(err, "the pack's dictionary");
    return store->dictionary_loaded;
}

static bool read_frame(sqlite3_stmt *statement, struct blob *blob, struct error *err)
{
    struct span frame;
    if (!sql_bytes(statement, FRAME, &frame, err))
        return false;
    if (!frame.data)
        return fail(err, EIO, "its object is missing");
    blob->codec = CODEC_ZSTD;
    buffer_add(&blob->bytes, frame);
    return buffer_ok(&blob->bytes, err);
}

/* A pack never changes, so an id is enough to name a row. */
static bool pack_read(struct connection *connection, const struct store_key *key, bool with_bytes,
                      struct blob *blob, struct error *err)
{
    static const char *const sql[] = {
        INFO_SQL " FROM keys WHERE id = ?1",
        INFO_SQL ", frame FROM keys LEFT JOIN objects ON objects.id = object WHERE keys.id = ?1",
    };
    AUTO(sql_reset) sqlite3_stmt *row = sql_find(connection, sql[with_bytes], key->id, err);
    return row && read_info(row, &blob->info, err) &&
           (!with_bytes || (load_dictionary(connection, err) && read_frame(row, blob, err)));
}

/* The blob came from pack_read, after which the dictionary is fixed. */
static bool pack_decode(const struct store *store, const struct blob *blob, struct buffer *object,
                        struct error *err)
{
    const struct pack_store *pack = store->state;
    return codec_decode_with(pack->dictionary, blob->codec, buffer_span(&blob->bytes),
                             blob->info.size, object, err);
}

static bool pack_has_checksum_of(const struct blob *blob, struct span object)
{
    const struct pack_checksum sum = pack_checksum_of(object, blob->info.md5);
    return blob->bytes.size >= sizeof sum &&
           memcmp(blob->bytes.data + blob->bytes.size - sizeof sum, &sum, sizeof sum) == 0;
}

static bool pack_probe(struct span head)
{
    return database_probe(head) && database_header_word(head, 68) == PACK_APPLICATION_ID;
}

/* Before any SQL runs: a later version may have other tables, or need a later SQLite. */
static bool check_version(struct span head, struct error *err)
{
    uint32_t version = database_header_word(head, 60);
    if (version > PACK_VERSION)
        return fail_because(
            err, CAUSE_NEWER_FORMAT, EINVAL,
            "a pack of format version %u, and this release reads up to version %d" REMEDY
            "upgrade kdbfs, or have a newer `kdb merge` turn it into a .kdb",
            version, PACK_VERSION);
    return version > 0 ||
           fail_because(err, CAUSE_DAMAGED, EIO, "damaged pack (it has no format version)");
}

static bool pack_open(struct store *store, struct span head, struct error *err)
{
    static const struct key_table table = {"keys", "SELECT max(id) FROM keys", pack_scan,
                                           pack_read};
    /* With the format's tables to the letter, no query runs the file's own SQL or lacks a key. */
    static const char sql[] =
        "SELECT count(DISTINCT sql) FROM sqlite_master WHERE type = 'table' AND sql IN "
        "('" PACK_KEYS_SQL "', '" PACK_ARGS_SQL "', '" PACK_OBJECTS_SQL "', '" PACK_DICTIONARY_SQL
        "')";
    ((struct pack_store *)store->state)->lock = (struct lock)LOCK_INITIALIZER(RANK_DICTIONARY);
    struct connection *connection = database_connect(store, head, &table, err);
    if (!connection || !check_version(head, err))
        return false;
    if (store->access == STORE_WRITABLE)
        return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                            "a pack, which cannot be a user database" REMEDY "rename it to .kdbz");
    int64_t tables;
    return connection_start(connection, err) && sql_number(connection, sql, &tables, err) &&
           (tables == 4 ||
            fail_because(err, CAUSE_DAMAGED, EIO, "damaged pack (its tables are not a pack's)")) &&
           database_start(store, err);
}

static void pack_close(struct store *store)
{
    database_close(store);
    ZSTD_freeDDict(((struct pack_store *)store->state)->dictionary);
}

const struct format pack_format = {
    .traits = {"a kdbfs pack", .immutable = true},
    .state_size = sizeof(struct pack_store),
    .probe = pack_probe,
    .open = pack_open,
    .close = pack_close,
    .decode = pack_decode,
    .has_checksum_of = pack_has_checksum_of,
    DATABASE_OPERATIONS,
};
