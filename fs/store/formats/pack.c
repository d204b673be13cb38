/* Reads a pack, whose format docs/packs.md describes. */
#include "store/formats/schema.h"
#include "store/internal.h"

#include "base/bounds.h"

#include <zstd.h>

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

#define FACTS_SQL "SELECT keys.id, size, md5"

/* With the format's tables to the letter, no query runs the file's own SQL or lacks a key. */
static bool pack_open(struct connection *connection, struct error *err)
{
    static const char sql[] =
        "SELECT count(DISTINCT sql) FROM sqlite_master WHERE type = 'table' AND sql IN "
        "('" PACK_KEYS_SQL "', '" PACK_ARGS_SQL "', '" PACK_OBJECTS_SQL "', '" PACK_DICTIONARY_SQL
        "')";
    if (connection->store->access == STORE_WRITABLE)
        return fail_because(err, CAUSE_NO_TABLE, EINVAL,
                            "a pack, which cannot be a user database" REMEDY "rename it to .kdbz");
    int64_t tables;
    return sql_number(connection, sql, &tables, err) &&
           (tables == 4 ||
            fail_because(err, CAUSE_DAMAGED, EIO, "damaged pack (its tables are not a pack's)"));
}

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

struct scan {
    store_visitor *visit;
    void *context;
    size_t keyless;
};

static bool read_key(sqlite3_stmt *statement, void *context, struct error *err)
{
    struct scan *scan = context;
    struct store_key key = {.id = sqlite3_column_int64(statement, ID)};
    if (!sql_bytes(statement, ARCH, &key.arch, err) ||
        !sql_bytes(statement, NAME, &key.name, err) || !sql_bytes(statement, ARGS, &key.args, err))
        return false;
    if (!key.arch.data || !key.name.data || !key.args.data || key.name.size > KEY_MAX ||
        key.args.size > KEY_MAX) {
        scan->keyless++;
        return true;
    }
    /* Doubtful info are left for store_measure, which says what is wrong with them. */
    struct object_info info;
    bool sound = read_info(statement, &info, err) && info.size > 0;
    return scan->visit(scan->context, &key, sound ? &info : NULL, err);
}

static bool pack_scan(struct connection *connection, store_visitor *visit, void *context,
                      struct error *err)
{
    struct scan scan = {.visit = visit, .context = context};
    return scan_rows(connection, NULL,
                     FACTS_SQL ", arch, name, text FROM keys LEFT JOIN args ON args.id = keys.args"
                               " WHERE keys.id >= ?1 ORDER BY keys.id",
                     read_key, &scan, err) &&
           (!scan.keyless ||
            fail_because(err, CAUSE_DAMAGED, EIO,
                         "damaged pack (%zu of its keys lack an arch, a name or args)",
                         scan.keyless));
}

static bool make_dictionary(struct store *store, sqlite3_stmt *statement, struct error *err)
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
    store->dictionary = ZSTD_createDDict(bytes.data, bytes.size);
    return store->dictionary || fail(err, EIO, "zstd cannot load it");
}

/* With the first blob, so that a pack which is only listed costs nothing and decoding no I/O. */
static bool load_dictionary(struct connection *connection, struct error *err)
{
    struct store *store = connection->store;
    GUARD(&store->dictionary_lock);
    if (store->dictionary_loaded)
        return true;
    AUTO(sql_finalize)
    sqlite3_stmt *statement =
        sql_prepare_once(connection, "SELECT size, frame FROM dictionary", err);
    if (!statement)
        return false;
    store->dictionary_loaded = sql_step_to_row(connection, statement, err)
                                   ? make_dictionary(store, statement, err)
                                   : err->code == ESTALE;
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
        FACTS_SQL " FROM keys WHERE id = ?1",
        FACTS_SQL ", frame FROM keys LEFT JOIN objects ON objects.id = object WHERE keys.id = ?1",
    };
    AUTO(sql_reset) sqlite3_stmt *statement = sql_prepare(connection, sql[with_bytes], err);
    if (!statement)
        return false;
    sqlite3_bind_int64(statement, 1, key->id);
    return sql_step_to_row(connection, statement, err) && read_info(statement, &blob->info, err) &&
           (!with_bytes || (load_dictionary(connection, err) && read_frame(statement, blob, err)));
}

/* The blob came from pack_read, after which the dictionary is fixed. */
static bool pack_decode(const struct store *store, const struct blob *blob, struct buffer *object,
                        struct error *err)
{
    return codec_decode_with(store->dictionary, blob->codec, buffer_span(&blob->bytes),
                             blob->info.size, object, err);
}

static void pack_close(struct store *store)
{
    ZSTD_freeDDict(store->dictionary);
}

const struct format pack_format = {
    .id = STORE_PACK,
    .table = "keys",
    .traits = {"a kdbfs pack", .immutable = true},
    .last_id_sql = "SELECT max(id) FROM keys",
    .open = pack_open,
    .scan = pack_scan,
    .read = pack_read,
    .decode = pack_decode,
    .close = pack_close,
};
