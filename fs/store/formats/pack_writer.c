#include "store/formats/pack_writer.h"

#include "base/arena.h"
#include "base/bounds.h"
#include "base/digest.h"
#include "base/lock.h"
#include "base/parallel.h"
#include "base/table.h"
#include "base/text.h"
#include "store/formats/pack_checksum.h"
#include "store/schema.h"
#include "store/sqlite/sql.h"

/* Up to here, small pages and zstd's best level are worth their time. */
#define SMALL_PACK (32 * MIB)
#define MEDIUM_PACK (512 * MIB)

/* Args or an identity, and the row that has them. */
struct known {
    struct span bytes;
    int64_t id;
};

/* A table that holds each value once. */
struct distinct {
    sqlite3_stmt *insert;
    struct table known;
    int64_t count;
};

struct pack_writer {
    struct newfile *file;
    sqlite3_stmt *insert_key;
    int level;
    ZSTD_CDict *dictionary; /* or NULL */
    struct distinct args, objects;
    struct lock lock; /* guards `objects.known` */
    struct arena arena;
    ZSTD_CCtx *contexts[]; /* one for each worker, made when it first needs it */
};

static unsigned long hash_known(const void *item, unsigned long seed)
{
    return table_hash(((const struct known *)item)->bytes, seed);
}

static bool equal_known(const void *a, const void *b)
{
    return span_equal(((const struct known *)a)->bytes, ((const struct known *)b)->bytes);
}

static bool begin_distinct(struct pack_writer *writer, struct distinct *distinct, const char *sql,
                           struct error *err)
{
    distinct->insert = newfile_prepare(writer->file, sql, err);
    return distinct->insert && table_init(&distinct->known, hash_known, equal_known, err);
}

/* 0 if the table lacks it. */
static int64_t find_id(struct pack_writer *writer, struct distinct *distinct, struct span bytes)
{
    GUARD(&writer->lock);
    const struct known *known = table_find(&distinct->known, &(struct known){.bytes = bytes});
    return known ? known->id : 0;
}

/* Runs the bound insert, and returns the new id, or 0. `bytes` last as long as the writer. */
static int64_t add_distinct(struct pack_writer *writer, struct distinct *distinct,
                            struct span bytes, struct error *err)
{
    struct known *known = arena_take(&writer->arena, sizeof *known, err);
    if (!known || !newfile_step(writer->file, distinct->insert, err))
        return 0;
    *known = (struct known){bytes, ++distinct->count};
    GUARD(&writer->lock);
    return table_add(&distinct->known, known, err) ? known->id : 0;
}

static bool add_dictionary(struct pack_writer *writer, const struct pack_sample *sample,
                           struct error *err)
{
    AUTO_BUFFER struct buffer dictionary = {0};
    AUTO_BUFFER struct buffer frame = {0};
    if (!pack_train(sample, &dictionary, &frame, err))
        return false;
    if (!dictionary.size)
        return true;
    writer->dictionary = ZSTD_createCDict(dictionary.data, dictionary.size, writer->level);
    sqlite3_stmt *insert =
        newfile_prepare(writer->file, "INSERT INTO dictionary VALUES(?1, ?2)", err);
    if (!insert || !allocated(writer->dictionary, err))
        return false;
    sqlite3_bind_int64(insert, 1, (int64_t)dictionary.size);
    sql_bind_blob(insert, 2, buffer_span(&frame));
    return newfile_step(writer->file, insert, err);
}

static int level_for(uint64_t bytes)
{
    return bytes <= SMALL_PACK ? PACK_LEVEL_MAX : bytes <= MEDIUM_PACK ? 12 : 7;
}

struct pack_writer *pack_writer_begin(struct newfile_place place,
                                      const struct pack_options *options, struct error *err)
{
    AUTO_FREE char *schema =
        text_format("PRAGMA application_id=%d; PRAGMA user_version=%d;" PACK_KEYS_SQL
                    ";" PACK_ARGS_SQL ";" PACK_OBJECTS_SQL ";" PACK_DICTIONARY_SQL,
                    PACK_APPLICATION_ID, PACK_VERSION);
    AUTO(cleanup_pack_writer)
    struct pack_writer *writer = calloc(1, sizeof *writer + parallel_workers() * sizeof(void *));
    if (!allocated(writer, err) || !allocated(schema, err))
        return NULL;
    writer->lock = (struct lock)LOCK_INITIALIZER(RANK_LEAF);
    writer->level = options->level ? options->level : level_for(options->bytes);
    writer->file = newfile_begin(place, options->bytes <= SMALL_PACK ? 1024 : 4096, schema, err);
    if (!writer->file)
        return NULL;
    writer->insert_key =
        newfile_prepare(writer->file, "INSERT INTO keys VALUES(NULL, ?, ?, ?, ?, ?, ?)", err);
    bool begun =
        writer->insert_key &&
        begin_distinct(writer, &writer->args, "INSERT INTO args VALUES(NULL, ?)", err) &&
        begin_distinct(writer, &writer->objects, "INSERT INTO objects VALUES(NULL, ?)", err) &&
        add_dictionary(writer, options->sample, err);
    return begun ? STEAL(writer) : NULL;
}

static struct span identity_span(const struct pack_identity *identity)
{
    return (struct span){(const char *)identity, sizeof *identity};
}

bool pack_compress(struct pack_writer *writer, unsigned worker, struct span bytes, struct md5 md5,
                   struct pack_object *object, struct error *err)
{
    object->identity = (struct pack_identity){md5, digest_of(bytes, 0), bytes.size};
    if (find_id(writer, &writer->objects, identity_span(&object->identity)))
        return true;
    if (!writer->contexts[worker])
        writer->contexts[worker] = ZSTD_createCCtx();
    if (!pack_frame(writer->contexts[worker], writer->dictionary, writer->level, bytes,
                    &object->frame, err))
        return false;
    const struct pack_checksum sum = pack_checksum_of(bytes, md5);
    buffer_add(&object->frame, (struct span){sum.bytes, sizeof sum.bytes});
    return buffer_ok(&object->frame, err);
}

static int64_t object_id(struct pack_writer *writer, const struct pack_object *object,
                         struct error *err)
{
    int64_t id = find_id(writer, &writer->objects, identity_span(&object->identity));
    struct pack_identity *kept = id ? NULL : arena_take(&writer->arena, sizeof *kept, err);
    if (!kept)
        return id;
    *kept = object->identity;
    sql_bind_blob(writer->objects.insert, 1, buffer_span(&object->frame));
    return add_distinct(writer, &writer->objects, identity_span(kept), err);
}

static int64_t args_id(struct pack_writer *writer, struct span args, struct error *err)
{
    int64_t id = find_id(writer, &writer->args, args);
    if (id)
        return id;
    sql_bind_text(writer->args.insert, 1, args);
    return add_distinct(writer, &writer->args, args, err);
}

bool pack_add(struct pack_writer *writer, const struct store_key *key,
              const struct pack_object *object, struct error *err)
{
    int64_t args = args_id(writer, key->args, err);
    int64_t frame = args ? object_id(writer, object, err) : 0;
    if (!frame)
        return false;
    const struct md5 *md5 = &object->identity.md5;
    sqlite3_stmt *insert = writer->insert_key;
    sql_bind_text(insert, 1, key->arch);
    sql_bind_text(insert, 2, key->name);
    sqlite3_bind_int64(insert, 3, args);
    sqlite3_bind_int64(insert, 4, frame);
    sqlite3_bind_int64(insert, 5, (int64_t)object->identity.size);
    sql_bind_blob(insert, 6, (struct span){(const char *)md5->bytes, sizeof md5->bytes});
    return newfile_step(writer->file, insert, err);
}

bool pack_finish(struct pack_writer *writer, struct error *err)
{
    return newfile_finish(writer->file, err);
}

void pack_writer_close(struct pack_writer *writer)
{
    if (!writer)
        return;
    newfile_close(writer->file);
    for (unsigned i = 0; i < parallel_workers(); i++)
        ZSTD_freeCCtx(writer->contexts[i]);
    ZSTD_freeCDict(writer->dictionary);
    table_free(&writer->args.known, NULL);
    table_free(&writer->objects.known, NULL);
    arena_free(&writer->arena);
    free(writer);
}
