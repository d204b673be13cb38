#include "catalog/content.h"

#include "catalog/internal.h"

#define FETCH_AHEAD_MAX MIB
#define STALE_TRIES 8

static bool locked_key(struct catalog *catalog, const struct row *row, struct store_key *key,
                       struct buffer *scratch, struct error *err)
{
    GUARD(&catalog->lock);
    return row_key(catalog, row, key, scratch, err);
}

static bool measure(struct catalog *catalog, struct row *row, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    {
        GUARD(&catalog->lock);
        if (row->measured || !row_key(catalog, row, &key, &scratch, err))
            return row->measured;
    }
    struct object_info info;
    bool sound = store_measure(row->layer->store, &key, &info, err);
    if (!sound && !is_damage(err))
        return false;
    GUARD(&catalog->lock);
    row_set_info(row, sound ? &info : NULL);
    return true;
}

static bool fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    if (!locked_key(catalog, row, &key, &scratch, err) ||
        !store_fetch(row->layer->store, &key, blob, err))
        return false;
    GUARD(&catalog->lock);
    row_set_info(row, &blob->info);
    /* A new object can have the key and the id of the old one. */
    return (row->info.size == blob->info.size && md5_equal(row->info.md5, blob->info.md5)) ||
           refuse(err, ESTALE);
}

/* A row that stays listed through refreshes, yet cannot be found, is damaged and not gone. */
static bool is_listed(struct catalog *catalog, const struct row *row)
{
    GUARD(&catalog->lock);
    return row->listed;
}

static void give_up(const struct row *row, struct error *err)
{
    if (err->cause != CAUSE_UNREADABLE)
        error_set(err, EIO, row->layer->path,
                  "damaged database (its index and its table disagree)");
    err->code = EIO;
}

/* A listed row with the same bytes, as after a package upgrade; with a reference. */
static struct row *find_twin(struct catalog *catalog, struct row *row)
{
    lock_take(&catalog->lock);
    struct row *top = row_ref(row->listed ? row : row->entry->rows);
    lock_release(&catalog->lock);
    struct error ignored;
    if (top)
        measure(catalog, top, &ignored);
    GUARD(&catalog->lock);
    struct row *twin = row->entry->rows;
    while (twin && !row_same_content(row, twin))
        twin = twin->next;
    row_ref(twin);
    row_unref(catalog, top);
    return twin;
}

/* Fetches the row's bytes from it or a twin. Returns the one that had them, with a reference. */
static struct row *fetch_anywhere(struct catalog *catalog, struct row *row, struct blob *blob,
                                  struct error *err)
{
    lock_take(&catalog->lock);
    struct row *from = row_ref(row);
    lock_release(&catalog->lock);
    for (unsigned tries = 0; from && !fetch(catalog, from, blob, err); tries++) {
        blob_free(blob);
        lock_take(&catalog->lock);
        row_unref(catalog, from);
        lock_release(&catalog->lock);
        if (err->code == ESTALE && tries == STALE_TRIES && is_listed(catalog, row))
            give_up(row, err);
        if (err->code != ESTALE || tries == STALE_TRIES)
            return NULL;
        catalog_refresh(catalog, true);
        from = find_twin(catalog, row);
    }
    return from;
}

bool row_fetch(struct catalog *catalog, struct row *row, struct blob *blob, struct error *err)
{
    struct row *from = fetch_anywhere(catalog, row, blob, err);
    GUARD(&catalog->lock);
    row_unref(catalog, from);
    return from != NULL;
}

bool row_fetch_object(struct catalog *catalog, struct row *row, struct blob *blob,
                      struct buffer *object, struct error *err)
{
    struct row *from = fetch_anywhere(catalog, row, blob, err);
    bool decoded = from && store_decode(from->layer->store, blob, object, err);
    GUARD(&catalog->lock);
    row_unref(catalog, from);
    return decoded;
}

/* Puts the row's blob in the cache, undecoded. Only a row that is gone is a failure. */
static bool keep_copy(struct catalog *catalog, struct row *row, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    struct row *from = fetch_anywhere(catalog, row, &blob, err);
    if (!from)
        return err->code != ESTALE;
    GUARD(&catalog->lock);
    /* The row's own store will decode the copy, and each pack has its own dictionary. */
    enum store_format format = store_format(from->layer->store);
    bool fits = from == row || (format != STORE_PACK && format == store_format(row->layer->store));
    struct content *content = row->cached || !fits ? NULL : content_new(&blob, false, err);
    if (content)
        cache_put(&catalog->cache, row, content, true);
    content_unref(content);
    row_unref(catalog, from);
    return true;
}

static bool lacks_copy(const struct row *row)
{
    return row->layer->changeable && !row->cached && !row->damaged;
}

bool row_measure(struct catalog *catalog, struct row *row, struct error *err)
{
    for (unsigned tries = 0; !measure(catalog, row, err); tries++) {
        if (err->code != ESTALE)
            return false;
        catalog_refresh(catalog, true);
        GUARD(&catalog->lock);
        if (!row->listed)
            return false;
        if (tries < STALE_TRIES)
            continue;
        give_up(row, err);
        if (!is_damage(err))
            return false;
        row_set_info(row, NULL);
    }
    return true;
}

bool row_prepare(struct catalog *catalog, struct row *row, struct error *err)
{
    if (!row_measure(catalog, row, err))
        return false;
    lock_take(&catalog->lock);
    bool wanted = lacks_copy(row) && row->info.size <= FETCH_AHEAD_MAX;
    lock_release(&catalog->lock);
    return !wanted || keep_copy(catalog, row, err);
}

bool row_secure(struct catalog *catalog, struct row *row, struct error *err)
{
    lock_take(&catalog->lock);
    bool wanted = lacks_copy(row) && cache_can_pin(&catalog->cache, row->info.size);
    lock_release(&catalog->lock);
    return !wanted || keep_copy(catalog, row, err);
}

void row_hold(struct catalog *catalog, struct row *row)
{
    if (row->holds++ == 0 && row->cached)
        cache_put(&catalog->cache, row, row->cached, false);
}

void row_release(struct catalog *catalog, struct row *row)
{
    if (--row->holds == 0 && row->cached)
        cache_put(&catalog->cache, row, row->cached, true);
}

static struct content *decode(struct store *store, const struct blob *stored, struct error *err)
{
    AUTO(blob_free) struct blob object = {.info = stored->info, .codec = stored->codec};
    return store_decode(store, stored, &object.bytes, err) ? content_new(&object, true, err) : NULL;
}

static struct content *fetch_and_decode(struct catalog *catalog, struct row *row, struct error *err)
{
    AUTO(blob_free) struct blob stored = {0};
    struct row *from = fetch_anywhere(catalog, row, &stored, err);
    struct content *content = from ? decode(from->layer->store, &stored, err) : NULL;
    GUARD(&catalog->lock);
    row_unref(catalog, from);
    return content;
}

/* Under the lock. */
static void report(struct row *row, struct error *err)
{
    if (err->code == ESTALE || (is_damage(err) && row->reported)) {
        err->reason[0] = '\0';
        return;
    }
    row->reported |= is_damage(err);
    AUTO_BUFFER struct buffer path = {0};
    entry_path(row->entry, &path);
    error_prefix(err, "%s", path.failed ? row->entry->name : path.data);
    if (err->code == EBUSY)
        err->code = EIO;
}

/* Under the lock, which it lets go of meanwhile. */
static struct content *load(struct catalog *catalog, struct row *row, struct error *err)
{
    while (row->loading)
        lock_wait(&catalog->cache.loaded, &catalog->lock);
    struct content *cached = row->cached;
    if (cached)
        cached->references++;
    if (cached && cached->decoded) {
        catalog->stats.hits++;
        return cached;
    }

    row->loading = true;
    lock_release(&catalog->lock);
    struct content *content = cached ? decode(row->layer->store, &cached->blob, err)
                                     : fetch_and_decode(catalog, row, err);
    lock_take(&catalog->lock);
    row->loading = false;
    pthread_cond_broadcast(&catalog->cache.loaded);

    content_unref(cached);
    if (!content)
        return NULL;
    catalog->stats.decodes++;
    cache_put(&catalog->cache, row, content, false);
    return content;
}

struct content *row_load(struct catalog *catalog, struct row *row, struct error *err)
{
    GUARD(&catalog->lock);
    struct content *content = load(catalog, row, err);
    if (!content)
        report(row, err);
    return content;
}

struct content *row_load_ahead(struct catalog *catalog, struct row *row, size_t size_max)
{
    struct error ignored;
    if (!measure(catalog, row, &ignored) || row->info.size > size_max)
        return NULL;
    GUARD(&catalog->lock);
    return load(catalog, row, &ignored);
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
