#include "image/stock_rows.h"

#include "base/digest.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/use.h"
#include "catalog/query.h"
#include "image/layout.h"

#include <fcntl.h>

/* A row takes several reads, and the job's threads load several at once. */
#define RECENT_COUNT 16
#define RECENT_BYTES (2 * MIB) /* which the newest four may pass */
#define RENEWALS 4

struct object {
    atomic_uint references;
    uint32_t number;
    struct md5 md5;
    struct buffer bytes;
};

/* Besides these, a row's state is a digest of the bytes that it was served with. */
enum {
    UNSERVED,
    MISSING
};

struct stock_rows {
    struct image_rows rows;
    struct stock *stock;
    const struct stock_supplier *supplier;

    struct lock lock;
    struct object *recent[RECENT_COUNT]; /* newest first */
    uint32_t *states;
};

static void object_unref(struct object *object)
{
    if (!object || --object->references)
        return;
    buffer_free(&object->bytes);
    free(object);
}

static struct row_shape shape_of(const struct image_rows *rows, uint32_t number)
{
    const struct stock *stock = ((const struct stock_rows *)rows)->stock;
    struct row_shape shape = {.size = key_index_size(&stock->index, number)};
    key_index_text(&stock->index, number, &shape.name, &shape.args);
    return shape;
}

/* Its store may have been folded into another, or written. */
static bool load_anywhere(const struct stock_rows *rows, const struct store_key *key,
                          struct object *object, struct error *err)
{
    bool loaded = stock_load(rows->stock, object->number, &object->bytes, &object->md5, err);
    for (int tries = 0; !loaded && err->code == ESTALE && tries < RENEWALS; tries++) {
        struct stock *newest = rows->supplier->renew(rows->supplier->context, rows->stock, err);
        if (!newest)
            return false;
        uint32_t number;
        buffer_free(&object->bytes);
        loaded = key_index_find(&newest->index, key, &number)
                     ? stock_load(newest, number, &object->bytes, &object->md5, err)
                     : refuse(err, ENOENT);
        newest->users--;
    }
    return loaded;
}

/*
 * A row that Linux reads ahead looks used too. The job's own notes are exact, and come before it
 * reads, so ours are only for a job that has not made the file.
 */
static void record_use(const char *path, const struct store_key *key)
{
    static atomic_bool has_tried, job_notes;
    if (!path || job_notes)
        return;
    uint64_t digest = use_digest(key->name.data, key->name.size, key->args.data, key->args.size);
    AUTO_CLOSE int fd =
        open(path, USE_FLAGS | (atomic_exchange(&has_tried, true) ? 0 : O_EXCL), USE_MODE);
    if (fd < 0 && errno == EEXIST)
        job_notes = true;
    if (fd >= 0)
        io_write(fd, (struct span){(const char *)&digest, sizeof digest});
}

static void report(const struct stock *stock, const struct store_key *key, struct error *err)
{
    static atomic_bool timed_out;
    AUTO_BUFFER struct buffer path = {0};
    if (err->code == ETIMEDOUT && !atomic_exchange(&timed_out, true))
        log_warning("%s; MIOpen compiles its kernels until it answers", error_message(err).text);
    if (err->code == ETIMEDOUT || err->code == EBUSY || err->code == ESTALE ||
        !error_has_reason(err))
        return;
    key_path(NULL, key, stock->target.arch, false, &path);
    error_prefix(err, "%s", buffer_span(&path).data);
    log_error(err);
}

static struct object *load(const struct stock_rows *rows, const struct row_visit *visit,
                           struct error *err)
{
    const struct store_key key = key_index_row(&rows->stock->index, visit->number).key;
    struct object *object = allocated(calloc(1, sizeof *object), err);
    if (!object)
        return NULL;
    *object = (struct object){1, .number = visit->number};
    STORE_NO_WAIT;
    if (load_anywhere(rows, &key, object, err) &&
        (object->bytes.size <= visit->room ||
         fail(err, EFBIG, "not served: it has room for only %zu bytes", visit->room))) {
        record_use(rows->supplier->uses, &key);
        return object;
    }
    report(rows->stock, &key, err);
    object_unref(object);
    return NULL;
}

/* Under the lock. Takes a reference, and puts it first. */
static void remember(struct stock_rows *rows, struct object *object)
{
    object->references++;
    size_t bytes = 0;
    struct object *next = object;
    for (size_t i = 0; i < RECENT_COUNT && next; i++) {
        struct object *older = rows->recent[i];
        bytes += next->bytes.size;
        rows->recent[i] = i < 4 || bytes <= RECENT_BYTES ? STEAL(next) : NULL;
        object_unref(next);
        next = older;
    }
    object_unref(next);
}

/* False if it is still to be loaded. */
static bool recall(struct stock_rows *rows, struct row_visit *visit)
{
    GUARD(&rows->lock);
    for (size_t i = 0; i < RECENT_COUNT && rows->recent[i] && !visit->handle; i++)
        if (rows->recent[i]->number == visit->number) {
            rows->recent[i]->references++;
            visit->handle = rows->recent[i];
        }
    return visit->handle || rows->states[visit->number] == MISSING;
}

/* A row's pages must agree with each other, so a miss stays one, and other bytes are an error. */
static bool settle(struct stock_rows *rows, struct row_visit *visit, struct error *err)
{
    GUARD(&rows->lock);
    struct object *object = visit->handle;
    uint32_t *state = &rows->states[visit->number];
    uint32_t now = object ? (uint32_t)DIGEST_OF_VALUE(object->md5, 0) | 2 : MISSING;
    if (*state == UNSERVED || (visit->at_leaf && *state != MISSING))
        *state = now;
    if (*state == now && object)
        remember(rows, object);
    else
        object_unref(STEAL(visit->handle));
    return *state == now || *state == MISSING || refuse(err, EIO);
}

static bool open_row(struct image_rows *base, struct row_visit *visit, struct error *err)
{
    struct stock_rows *rows = (struct stock_rows *)base;
    if (!recall(rows, visit)) {
        visit->handle = load(rows, visit, err);
        if ((!visit->handle && err->code == EINTR) || !settle(rows, visit, err))
            return false;
    }
    const struct object *object = visit->handle;
    visit->object = object ? buffer_span(&object->bytes) : span_of("");
    visit->md5 = object ? object->md5 : md5_of(visit->object);
    return true;
}

static void close_row(struct image_rows *rows, struct row_visit *visit)
{
    (void)rows;
    object_unref(visit->handle);
}

/* Closing stores is I/O, so that is left to the offer. */
static void free_rows(struct image_rows *base)
{
    struct stock_rows *rows = (struct stock_rows *)base;
    for (size_t i = 0; i < RECENT_COUNT; i++)
        object_unref(rows->recent[i]);
    rows->stock->users--;
    free(rows->states);
    free(rows);
}

struct image *stock_image(struct stock *stock, const struct stock_supplier *supplier,
                          struct error *err)
{
    struct stock_rows *rows = allocated(malloc(sizeof *rows), err);
    if (!rows)
        return NULL;
    stock->users++;
    *rows = (struct stock_rows){
        {stock->index.count, stock->sparse, shape_of, open_row, close_row, free_rows},
        stock,
        supplier,
        LOCK_INITIALIZER(RANK_LEAF),
        .states = allocated(calloc(stock->index.count + 1, sizeof *rows->states), err)};
    struct image *image = rows->states ? layout_make(NULL, &rows->rows, err) : NULL;
    if (!image)
        free_rows(&rows->rows);
    return image;
}
