/* Rows: their order at an entry, and their lifetime. */
#include "catalog/internal.h"
#include "catalog/private_key.h"

struct row *row_new(struct catalog *catalog, struct entry *entry, struct layer *layer, int64_t id,
                    struct private_key *private_key, struct error *err)
{
    struct row *row = allocated(malloc(sizeof *row), err);
    if (!row) {
        private_key_free(catalog, private_key);
        return NULL;
    }
    *row = (struct row){.entry = entry_ref(entry),
                        .layer = layer,
                        .private_key = private_key,
                        .id = id,
                        .references = 1};
    layer->references++;
    return row;
}

struct row *row_ref(struct row *row)
{
    if (row)
        row->references++;
    return row;
}

void row_unref(struct catalog *catalog, struct row *row)
{
    if (!row || --row->references)
        return;
    if (row->cached)
        cache_evict(&catalog->cache, row->cached);
    entry_unref(catalog, row->entry);
    layer_unref(catalog, row->layer);
    private_key_free(catalog, row->private_key);
    free(row);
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

bool row_outranks(const struct row *row, const struct row *other)
{
    const struct layer *a = row->layer;
    const struct layer *b = other->layer;
    if (a == b)
        return row->id > other->id;
    if (a->user != b->user)
        return a->user;
    if (b->leaving)
        return false;
    return a->chosen != b->chosen ? a->chosen : a->rank < b->rank;
}

void row_list(struct row *row)
{
    struct row **link = &row->entry->rows;
    while (*link && !row_outranks(row, *link))
        link = &(*link)->next;
    row->next = *link;
    *link = row_ref(row);
    row->listed = true;
    LIST_INSERT_HEAD(&row->layer->rows, row, in_layer);
    row->entry->parent->folder->has_kernels |= !row->private_key || row_state(row) == ROW_FOREIGN;
}

void row_unlist(struct catalog *catalog, struct row *row)
{
    struct row **link = &row->entry->rows;
    while (*link != row)
        link = &(*link)->next;
    *link = STEAL(row->next);
    row->listed = false;
    LIST_REMOVE(row, in_layer);
    row_unref(catalog, row);
}

void rows_changed(struct catalog *catalog, struct entry *entry, struct row *before, bool replaced,
                  const void *actor)
{
    catalog->stats.kernels += (uint64_t)((entry->rows != NULL) - (before != NULL));
    catalog->stats.shared_kernels += (uint64_t)((entry->rows && entry->rows->layer->published) -
                                                (before && before->layer->published));
    if (replaced && entry->kind == ENTRY_FILE && entry->rows &&
        !row_same_content(before, entry->rows)) {
        entry->meta = entry_fresh_meta(catalog, ENTRY_FILE);
        entry->parent->meta.mtime = entry->meta.mtime;
    }
    entry_changed(catalog, entry, actor);
    row_unref(catalog, before);
}

void row_replace(struct catalog *catalog, struct row *old, struct row *new)
{
    struct entry *entry = entry_ref((old ? old : new)->entry);
    struct row *before = row_ref(entry->rows);
    row_ref(new);
    if (old)
        row_unlist(catalog, old);
    if (new)
        row_list(new);
    rows_changed(catalog, entry, before, true, NULL);
    row_unref(catalog, new);
    entry_unref(catalog, entry);
}

void row_set_info(struct row *row, const struct object_info *info)
{
    if (row->measured)
        return;
    /* The kernel answers reads of an empty file itself, and a damaged one must give EIO. */
    row->info = info ? *info : (struct object_info){.size = 1};
    row->damaged = !info;
    row->measured = true;
}

bool row_same_content(const struct row *a, const struct row *b)
{
    return a == b || (a && b && a->info.hashed && b->info.hashed && a->info.size == b->info.size &&
                      md5_equal(a->info.md5, b->info.md5));
}

enum row_state row_state(const struct row *row)
{
    if (store_is_foreign(store_traits(row->layer->store)))
        return ROW_FOREIGN;
    return !row->private_key ? ROW_LIVE : row->entry->args ? ROW_DRAFT : ROW_PLAIN;
}

const char *row_state_name(enum row_state state)
{
    return state == ROW_DRAFT ? "draft" : state == ROW_PLAIN ? "plain" : "live";
}

bool row_is_user(const struct row *row)
{
    return row && (row->layer->chosen || row->layer->companion || row->layer->to_move);
}

struct row *entry_live_row(const struct entry *entry)
{
    struct row *row = entry->rows;
    while (row && (row->private_key || row->misfit))
        row = row->next;
    return row;
}

struct row *entry_original_row(const struct entry *entry)
{
    struct row *own = NULL;
    for (struct row *row = entry->rows; row; row = row->next) {
        if (!row->private_key && !row_is_user(row))
            return row;
        own = own || row->private_key ? own : row;
    }
    return own;
}

bool entry_is_read_only(const struct entry *entry)
{
    return entry->rows && row_state(entry->rows) == ROW_FOREIGN;
}

bool row_is_changeable(const struct row *row)
{
    return row->layer->changeable;
}

const char *row_store_path(const struct row *row)
{
    return row->layer->path;
}

struct audience row_audience(const struct row *row)
{
    return row->layer->audience;
}

bool row_key(struct catalog *catalog, const struct row *row, struct store_key *key,
             struct buffer *scratch, struct error *err)
{
    *key = (struct store_key){.id = row->id};
    if (row->private_key) {
        key->name = row->private_key->name;
        key->args = row->private_key->args;
        return true;
    }
    /* The name of a stored key is always known, so only memory can be lacking. */
    if (!entry_kernel_name(catalog, row->entry, scratch))
        return fail_memory(err);
    key->name = buffer_span(scratch);
    key->args = args_text(row->entry->args);
    return true;
}

bool row_key_hint(struct catalog *catalog, const struct row *row, struct key_hint *hint,
                  struct error *err)
{
    if (row->private_key) {
        *hint = row->private_key->hint;
        return true;
    }
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    if (!row_key(catalog, row, &key, &scratch, err))
        return false;
    *hint = (struct key_hint){.name = keys_learn_name(catalog, key.name, err),
                              .args = row->entry->args};
    return hint->name != NULL;
}

bool row_read_once(struct catalog *catalog, const struct row *row, bool with_bytes,
                   struct blob *blob, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    lock_take(&catalog->lock);
    bool known = row_key(catalog, row, &key, &scratch, err);
    lock_release(&catalog->lock);
    return known && (with_bytes ? store_fetch(row->layer->store, &key, blob, err)
                                : store_measure(row->layer->store, &key, &blob->info, err));
}
