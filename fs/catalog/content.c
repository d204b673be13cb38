#include "catalog/content.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "catalog/internal.h"
#include "object/xnack.h"

#define COPY_AHEAD_MAX MIB
#define STALE_TRIES 8     /* for a row that stays listed */
#define REPLACED_TRIES 64 /* for a file whose row keeps being replaced */

/* How long a read waits for another program's lock. The brief wait outlasts an ordinary commit. */
#define LOCK_WAIT (5 * SECOND)
#define BRIEF_WAIT (50 * MILLISECOND)
#define LOCK_POLL (2 * MILLISECOND)

struct read {
    struct catalog *catalog;
    struct row *row;
    struct row *from; /* the row, or one with the same bytes once it is gone */
    struct blob *blob;
    struct buffer *object;
    struct content *content;
};

/* One try, which waits for no other program. */
typedef bool read_step(struct read *read, struct error *err);

static bool measure(struct catalog *catalog, struct row *row, struct error *err)
{
    lock_take(&catalog->lock);
    bool measured = row->measured;
    lock_release(&catalog->lock);
    if (measured)
        return true;
    struct blob blob = {0};
    bool intact = row_read_once(catalog, row, false, &blob, err);
    if (!intact && !store_error_is_damage(err))
        return false;
    GUARD(&catalog->lock);
    row_set_info(row, intact ? &blob.info : NULL);
    return true;
}

static bool fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct error *err)
{
    if (!row_read_once(catalog, row, true, blob, err))
        return false;
    GUARD(&catalog->lock);
    row_set_info(row, &blob->info);
    /* A new object can have the key and the id of the old one. */
    return (row->info.size == blob->info.size && md5_equal(row->info.md5, blob->info.md5)) ||
           refuse(err, ESTALE);
}

/* Refreshes only the layer's own stack. A writer may be syncing, so `deadline` limits that wait. */
static bool catch_up(struct catalog *catalog, const struct layer *layer, int64_t deadline,
                     struct error *err)
{
    struct lock *lock = layer->user ? &catalog->write_lock : &catalog->refresh_lock;
    if (!lock_take_until(lock, layer->user ? deadline : INT64_MAX, err))
        return false;
    struct error ignored; /* Only memory can be lacking, and the row then stays stale. */
    if (layer->user)
        refresh_user(catalog, true);
    else
        refresh_system(catalog, true, &ignored);
    bool locked = layer->locked;
    lock_release(lock);
    return !locked || fail_at(err, EBUSY, layer->path, "another program holds its lock");
}

/* Moves on to a listed row with the same bytes, as after a package upgrade, if there is one. */
static bool find_twin(struct read *read)
{
    struct catalog *catalog = read->catalog;
    struct row *row = read->row;
    lock_take(&catalog->lock);
    struct row *top = row_ref(row->listed ? NULL : row->entry->rows);
    lock_release(&catalog->lock);
    struct error ignored;
    if (top)
        measure(catalog, top, &ignored);
    GUARD(&catalog->lock);
    struct row *twin = row->listed ? row : row->entry->rows;
    while (twin && !row_same_content(row, twin))
        twin = twin->next;
    row_unref(catalog, top);
    if (!twin)
        return false;
    if (read->from != row)
        row_unref(catalog, read->from);
    read->from = twin == row ? row : row_ref(twin);
    return true;
}

/* A row that stays listed through refreshes, yet cannot be found, is damaged and not gone. */
static bool give_up(const struct read *read, struct error *err)
{
    GUARD(&read->catalog->lock);
    if (!read->row->listed)
        return false;
    if (err->cause != CAUSE_UNREADABLE)
        error_set(err, EIO, read->row->layer->path,
                  "damaged database (its index and its table disagree)");
    err->code = EIO;
    return false;
}

static bool try_until_done(struct read *read, read_step *step, bool patient, struct error *err)
{
    int64_t deadline = 0;
    for (unsigned stale = 0; !step(read, err);) {
        struct layer *layer = read->from->layer;
        if (!deadline)
            deadline = clock_steady() + (patient ? LOCK_WAIT : layer->missed ? 0 : BRIEF_WAIT);
        if (err->code == ESTALE && stale == STALE_TRIES)
            return give_up(read, err);
        if (err->code == ESTALE &&
            catch_up(read->catalog, layer, patient ? INT64_MAX : deadline, err)) {
            stale++;
            if (!find_twin(read))
                return refuse(err, ESTALE);
        } else if (err->code == EBUSY && clock_steady() >= deadline) {
            layer->missed = true;
            return false;
        } else if (err->code != EBUSY || !interrupt_sleep(LOCK_POLL, err)) {
            return false;
        }
    }
    return true;
}

/* Every read goes through here. Waits happen between tries, where they hold up nobody else. */
static bool perform(struct read *read, read_step *step, struct error *err)
{
    lock_check_may_take(RANK_REFRESH);
    AUTO(store_restore_waiting) bool patient = store_set_waiting(false);
    read->from = read->row;
    bool done = try_until_done(read, step, patient, err);
    if (read->from != read->row) {
        GUARD(&read->catalog->lock);
        row_unref(read->catalog, read->from);
    }
    return done;
}

static bool measure_step(struct read *read, struct error *err)
{
    return measure(read->catalog, read->row, err);
}

bool row_measure(struct catalog *catalog, struct row *row, struct error *err)
{
    if (perform(&(struct read){.catalog = catalog, .row = row}, measure_step, err))
        return true;
    if (!store_error_is_damage(err))
        return false;
    GUARD(&catalog->lock);
    row_set_info(row, NULL);
    return true;
}

static bool fetch_step(struct read *read, struct error *err)
{
    blob_free(read->blob);
    return fetch(read->catalog, read->from, read->blob, err) &&
           (!read->object || store_decode(read->from->layer->store, read->blob, read->object, err));
}

bool row_fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct buffer *object,
               struct error *err)
{
    *blob = (struct blob){0};
    return perform(&(struct read){catalog, row, .blob = blob, .object = object}, fetch_step, err);
}

/* Caches the blob undecoded, if the row's own store will be able to decode it. */
static bool copy_step(struct read *read, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!fetch(read->catalog, read->from, &blob, err))
        return false;
    const struct store_traits *traits = store_traits(read->row->layer->store);
    bool fits = read->from == read->row ||
                (traits->portable_blobs && traits == store_traits(read->from->layer->store));
    GUARD(&read->catalog->lock);
    struct content *content = read->row->cached || !fits ? NULL : content_new(&blob, false, err);
    if (content)
        cache_put(&read->catalog->cache, read->row, content, true);
    content_unref(content);
    return true;
}

bool row_prepare(struct catalog *catalog, struct row *row, struct error *err)
{
    if (!row_measure(catalog, row, err))
        return false;
    lock_take(&catalog->lock);
    size_t size = row->info.size;
    bool wanted = row->layer->changeable && !row->cached && !row->damaged &&
                  (size <= COPY_AHEAD_MAX || (row->holds && cache_can_pin(&catalog->cache, size)));
    lock_release(&catalog->lock);
    /* The copy is only a precaution, and a read reports any other failure. */
    return !wanted || perform(&(struct read){.catalog = catalog, .row = row}, copy_step, err) ||
           (err->code != ESTALE && err->code != EINTR);
}

static struct content *decode(struct read *read, const struct content *cached, struct error *err)
{
    AUTO(blob_free) struct blob fetched = {0};
    if (!cached && !fetch(read->catalog, read->from, &fetched, err))
        return NULL;
    const struct blob *stored = cached ? &cached->blob : &fetched;
    struct store *store = (cached ? read->row : read->from)->layer->store;
    AUTO(blob_free) struct blob object = {.info = stored->info, .codec = stored->codec};
    return store_decode_quickly(store, stored, &object.bytes, err) ? content_new(&object, true, err)
                                                                   : NULL;
}

/* Under the lock, which it releases meanwhile. */
static bool await_other_loader(struct catalog *catalog, const struct row *row, struct error *err)
{
    bool go_on = true;
    while (row->loading && go_on) {
        if (lock_wait_until(&catalog->cache.loaded, &catalog->lock, clock_steady() + BRIEF_WAIT))
            continue;
        lock_release(&catalog->lock);
        go_on = interrupt_check(err);
        lock_take(&catalog->lock);
    }
    return go_on;
}

static bool load_step(struct read *read, struct error *err)
{
    struct catalog *catalog = read->catalog;
    struct row *row = read->row;
    GUARD(&catalog->lock);
    if (!await_other_loader(catalog, row, err))
        return false;
    struct content *cached = read->content = row->cached;
    if (cached)
        cached->references++;
    if (cached && cached->decoded) {
        catalog->stats.hits++;
        return true;
    }

    row->loading = true;
    lock_release(&catalog->lock);
    read->content = decode(read, cached, err);
    lock_take(&catalog->lock);
    row->loading = false;
    pthread_cond_broadcast(&catalog->cache.loaded);

    content_unref(cached);
    if (!read->content)
        return false;
    catalog->stats.decodes++;
    cache_put(&catalog->cache, row, read->content, false);
    return true;
}

struct content *row_load(struct catalog *catalog, struct row *row, struct error *err)
{
    struct read read = {.catalog = catalog, .row = row};
    if (perform(&read, load_step, err))
        return read.content;
    GUARD(&catalog->lock);
    bool damaged = store_error_is_damage(err);
    if (err->code == ESTALE || err->code == EINTR || (damaged && row->reported)) {
        err->reason[0] = '\0';
        return NULL;
    }
    row->reported |= damaged;
    AUTO_BUFFER struct buffer path = {0};
    entry_path(row->entry, &path);
    error_prefix(err, "%s", path.failed ? row->entry->name : path.data);
    AUTO(store_restore_waiting) bool patient = store_set_waiting(false);
    if (err->code == EBUSY && patient)
        err->code = EIO;
    return NULL;
}

struct content *row_load_ahead(struct catalog *catalog, struct row *row, size_t size_max)
{
    STORE_NO_WAIT;
    struct error ignored;
    struct read read = {.catalog = catalog, .row = row};
    if (measure(catalog, row, &ignored) && row->info.size <= size_max)
        perform(&read, load_step, &ignored);
    return read.content;
}

static bool is_examined(struct catalog *catalog, const struct row *row)
{
    GUARD(&catalog->lock);
    return row->examined;
}

bool row_fits(struct catalog *catalog, struct row *row, struct span object)
{
    const char *arch = entry_arch(row->entry)->name;
    bool misfit = !is_examined(catalog, row) && !object_fits_xnack(object, arch);
    lock_take(&catalog->lock);
    bool first = misfit && !row->layer->has_misfit;
    row->examined = true;
    if (misfit && !row->misfit) {
        row->misfit = row->layer->has_misfit = true;
        entry_changed(catalog, row->entry, NULL);
    }
    bool fits = !row->misfit;
    lock_release(&catalog->lock);
    if (first)
        log_warning("%s: %s " XNACK_MISFIT, row->layer->path, row->entry->name,
                    xnack_of_arch(arch) == XNACK_ON ? '-' : '+', arch);
    return fits;
}

void row_examine(struct catalog *catalog, struct row *row)
{
    if (xnack_of_arch(entry_arch(row->entry)->name) == XNACK_ANY || is_examined(catalog, row))
        return;
    struct content *content = row_load_ahead(catalog, row, SIZE_MAX);
    if (content)
        row_fits(catalog, row, content_bytes(content));
    content_release(catalog, content, false);
}

struct span content_bytes(const struct content *content)
{
    return buffer_span(&content->blob.bytes);
}

void content_release(struct catalog *catalog, struct content *content, bool spent)
{
    GUARD(&catalog->lock);
    if (content && content->row)
        cache_put(&catalog->cache, content->row, content, spent);
    content_unref(content);
}

bool row_read_current(struct catalog *catalog, row_chooser *choose, row_reader_fn *read,
                      void *context, struct error *err)
{
    for (unsigned tries = 0; tries < REPLACED_TRIES; tries++) {
        struct row *row = row_ref(choose(context));
        if (!row)
            return true;
        lock_release(&catalog->lock);
        bool done = read(context, row, err);
        lock_take(&catalog->lock);
        const struct row *now = choose(context);
        bool settled = done ? row_same_content(row, now) && (now == row || !row->misfit)
                            : err->code != ESTALE || now == row;
        row_unref(catalog, row);
        if (settled)
            return done;
    }
    return refuse(err, ESTALE);
}
