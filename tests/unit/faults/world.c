#include "world.h"

#include "../unit.h"

#include <bzlib.h>
#include <sqlite3.h>
#include <stdio.h>
#include <zstd.h>

#define FILE_MAX (64 * 1024)
#define NAME "naive_conv.cpp.o"
#define SOLVER "gfx942/ConvDirectNaiveConv"
#define LATE_STORE "system/gfx942_late.kdb"

struct image {
    char data[FILE_MAX];
    size_t size;
};

static struct image objects[OBJECTS], user_image, late_image;
static char paths[FILES][128] = {[PLAIN] = "gfx942/plain.co", [NEW_PLAIN] = "gfx942/new.co"};
static char args[FILES][32];
static const enum object in_system[FILES] = {
    [BZIP2_KERNEL] = SMALL, [ZSTD_KERNEL] = LONGER, [OVERRIDDEN] = SMALL, [LATE_KERNEL] = TUNED};

struct span world_bytes(enum object object)
{
    return (struct span){objects[object].data, objects[object].size};
}

const char *world_path(enum file_id file)
{
    return paths[file];
}

const char *world_args(enum file_id file)
{
    return args[file];
}

static void load(struct image *image, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    ssize_t size = read(fd, image->data, sizeof image->data);
    assert_in_range(size, 1, FILE_MAX - 1);
    image->size = (size_t)size;
}

static void put(const struct image *image, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    assert_int_equal(write(fd, image->data, image->size), image->size);
}

static void close_database(sqlite3 *const *db)
{
    sqlite3_close(*db);
}

static void finalize(sqlite3_stmt *const *statement)
{
    sqlite3_finalize(*statement);
}

static void save(const char *path, enum file_id file, enum object object)
{
    struct image *code = &objects[object];
    static char blob[FILE_MAX];
    unsigned size = sizeof blob;
    if (file == ZSTD_KERNEL)
        size = (unsigned)ZSTD_compress(blob, size, code->data, code->size, 1);
    else
        BZ2_bzBuffToBuffCompress(blob, &size, code->data, (unsigned)code->size, 1, 0, 0);
    AUTO(close_database) sqlite3 *db = NULL;
    AUTO(finalize) sqlite3_stmt *insert = NULL;
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    sqlite3_exec(db,
                 "CREATE TABLE kern_db (id INTEGER PRIMARY KEY, kernel_name TEXT, kernel_args "
                 "TEXT, kernel_blob BLOB, kernel_hash TEXT, uncompressed_size INT);"
                 "CREATE UNIQUE INDEX idx_kern_db ON kern_db(kernel_name, kernel_args)",
                 NULL, NULL, NULL);
    sqlite3_prepare_v2(db, "REPLACE INTO kern_db VALUES (NULL, '" NAME "', ?, ?, ?, ?)", -1,
                       &insert, NULL);
    struct md5_text hash = md5_format(md5_of(world_bytes(object)));
    sqlite3_bind_text(insert, 1, args[file], -1, SQLITE_STATIC);
    sqlite3_bind_blob64(insert, 2, blob, size, SQLITE_STATIC);
    sqlite3_bind_text(insert, 3, hash.text, -1, SQLITE_STATIC);
    sqlite3_bind_int(insert, 4, (int)code->size);
    assert_int_equal(sqlite3_step(insert), SQLITE_DONE);
}

void world_save_as_miopen(enum file_id file, enum object object)
{
    save(USER_DATABASE, file, object);
}

void world_add_late_store(void)
{
    put(&late_image, LATE_STORE);
}

void world_create(void)
{
    static const char *const samples[] = {
        [SMALL] = "batched_transpose", [TUNED] = "tuned", [LONGER] = "naive_conv"};
    char text[4096];
    assert_non_null(getenv("KDBFS_KERNELS"));
    for (size_t i = SMALL; i < OBJECTS; i++) {
        snprintf(text, sizeof text, "%s/gfx942/%s.co", getenv("KDBFS_KERNELS"), samples[i]);
        load(&objects[i], text);
    }
    for (int i = 0; i < PLAIN; i++) {
        snprintf(args[i], sizeof args[i], " -DN=%d -mcpu=gfx942", i);
        snprintf(text, sizeof text, "gfx942:%s", args[i]);
        snprintf(paths[i], sizeof paths[i], SOLVER "/naive_conv.cpp.%.12s.co",
                 md5_format(md5_of(span_of(text))).text);
    }
    assert_int_equal(mkdir("system", 0755), 0);
    for (enum file_id i = 0; i <= LATE_KERNEL; i++)
        save(i == LATE_KERNEL ? "late" : "system/gfx942.kdb", i, in_system[i]);
    load(&late_image, "late");

    AUTO(client_unmount) struct client client = {0};
    struct error err;
    assert_true(client_mount(&client, &err));
    for (enum file_id i = 0; i < FILES; i++)
        if (USUAL_STATE.user[i])
            assert_true(
                client_write(&client, paths[i], world_bytes(USUAL_STATE.user[i]), PLAINLY, &err));
    client_unmount(&client);
    load(&user_image, USER_DATABASE);
}

void world_reset(bool with_user_database)
{
    unlink(LATE_STORE);
    unlink(USER_DATABASE);
    if (with_user_database)
        put(&user_image, USER_DATABASE);
}

/* Which object a row holds, as MIOpen would read it; NOTHING if it would throw. */
static enum object object_in(sqlite3_stmt *row)
{
    static char code[FILE_MAX];
    const char *blob = sqlite3_column_blob(row, 2);
    unsigned size = sizeof code, packed = (unsigned)sqlite3_column_bytes(row, 2);
    if (BZ2_bzBuffToBuffDecompress(code, &size, (char *)blob, packed, 0, 0) != BZ_OK ||
        size != sqlite3_column_int64(row, 4) ||
        strcmp(md5_format(md5_of((struct span){code, size})).text,
               (const char *)sqlite3_column_text(row, 3)) != 0)
        return NOTHING;
    for (enum object i = SMALL; i < OBJECTS; i++)
        if (span_equal(world_bytes(i), (struct span){code, size}))
            return i;
    return NOTHING;
}

static bool cross_off(struct state *left, sqlite3_stmt *row)
{
    struct span name = span_of((const char *)sqlite3_column_text(row, 0));
    struct span key = span_of((const char *)sqlite3_column_text(row, 1));
    enum object object = object_in(row);
    for (size_t i = 0; i < FILES && object; i++) {
        bool live = i < DRAFT || (i == DRAFT && left->draft_is_live);
        if (left->user[i] == object &&
            (live ? span_is(name, NAME) && span_is(key, args[i]) : span_starts(key, "kdbfs:"))) {
            left->user[i] = NOTHING;
            return true;
        }
    }
    return false;
}

static bool mismatch(struct error *err, const char *what, const char *detail)
{
    error_set(err, EBADMSG, what, "%s", detail);
    return false;
}

static bool cross_off_rows(struct state *left, struct error *err)
{
    AUTO(close_database) sqlite3 *db = NULL;
    AUTO(finalize) sqlite3_stmt *check = NULL;
    AUTO(finalize) sqlite3_stmt *rows = NULL;
    sqlite3_open_v2(USER_DATABASE, &db, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_prepare_v2(db, "PRAGMA integrity_check", -1, &check, NULL);
    if (sqlite3_step(check) != SQLITE_ROW)
        return mismatch(err, "integrity_check", sqlite3_errmsg(db));
    if (strcmp((const char *)sqlite3_column_text(check, 0), "ok") != 0)
        return mismatch(err, "integrity_check", (const char *)sqlite3_column_text(check, 0));
    /* A database that has no table yet has no rows. */
    sqlite3_prepare_v2(db,
                       "SELECT kernel_name, kernel_args, kernel_blob, kernel_hash, "
                       "uncompressed_size FROM kern_db",
                       -1, &rows, NULL);
    while (rows && sqlite3_step(rows) == SQLITE_ROW)
        if (!cross_off(left, rows))
            return mismatch(err, "a wrong row", (const char *)sqlite3_column_text(rows, 1));
    return true;
}

bool world_is_stored(const struct state *state, struct error *err)
{
    struct state left = *state;
    if (access(USER_DATABASE, F_OK) == 0 && !cross_off_rows(&left, err))
        return false;
    for (size_t i = 0; i < FILES; i++)
        if (left.user[i])
            return mismatch(err, "no row", paths[i]);
    return true;
}

bool world_is_shown(struct client *client, const struct state *state, struct error *err)
{
    size_t expected = 1, kernels, others; /* The solver's directory is a name too. */
    for (enum file_id i = 0; i < FILES; i++) {
        enum object object = state->user[i] ? state->user[i] : in_system[i];
        if (!object || (i == LATE_KERNEL && !state->has_late_store))
            continue;
        expected++;
        if (!client_reads(client, paths[i], world_bytes(object), err)) {
            error_prefix(err, "file %u", i);
            return false;
        }
    }
    return client_list(client, SOLVER, &kernels, err) &&
           client_list(client, "gfx942", &others, err) &&
           (kernels + others == expected || mismatch(err, "the listing", "wrong number of names"));
}
