#include "image/snapshot.h"

#include "catalog/content.h"
#include "catalog/query.h"
#include "image/items.h"
#include "image/layout.h"
#include "object/xnack.h"

/*
 * A user's row can be replaced while an image is open, and is then gone. Copies of this much are
 * kept against that; the rest read as a miss.
 */
#define KEPT_MAX (8 * MIB)

struct key {
    struct catalog *catalog;
    const struct entry *entry;
};

static struct row *live_row(void *key)
{
    return entry_live_row(((struct key *)key)->entry);
}

/*
 * Once the layout is fixed, no row can stand in for a misfit. So where those are likely, as in
 * AMD's stores under an _xnack name, a row that hides other bytes is examined first.
 */
static void examine_if_contested(struct catalog *catalog, struct row *row)
{
    if (xnack_of_arch(entry_arch(row->entry)->name) != XNACK_ON)
        return;
    GUARD(catalog_lock(catalog));
    struct row *lowest = row;
    while (lowest->next)
        lowest = lowest->next;
    row_ref(lowest);
    lock_release(catalog_lock(catalog));
    struct error ignored;
    if (row_measure(catalog, lowest, &ignored) && !row_same_content(row, lowest))
        row_examine(catalog, row);
    lock_take(catalog_lock(catalog));
    row_unref(catalog, lowest);
}

static bool measure(void *key, struct row *row, struct error *err)
{
    if (!row_measure(((struct key *)key)->catalog, row, err))
        return false;
    examine_if_contested(((struct key *)key)->catalog, row);
    return true;
}

/* Leaves out a key that has gone, or whose database is locked: MIOpen takes it as a miss. */
static bool add_item(struct items *items, const struct entry *entry, struct error *err)
{
    struct key key = {items->catalog, entry};
    GUARD(catalog_lock(items->catalog));
    if (!row_read_current(items->catalog, live_row, measure, &key, err))
        return err->code == ESTALE || err->code == EBUSY;
    struct row *row = live_row(&key);
    if (!row)
        return true;
    size_t before = items->names.size;
    entry_kernel_name(items->catalog, entry, &items->names);
    struct item *item = &items->list[items->rows.count++];
    *item = (struct item){.row = row_ref(row), .name.size = items->names.size - before};
    item->kept = row_is_changeable(row) && items->first->kept_bytes + row->info.size <= KEPT_MAX;
    if (item->kept) {
        items->first->kept_bytes += row->info.size;
        row_hold(items->catalog, row);
        lock_release(catalog_lock(items->catalog));
        struct error ignored; /* It reads as a miss if it is gone already. */
        row_prepare(items->catalog, row, &ignored);
        lock_take(catalog_lock(items->catalog));
    }
    return true;
}

static int by_key(const void *a, const void *b)
{
    const struct item *first = a;
    const struct item *second = b;
    int order = span_compare(first->name, second->name);
    return order ? order
                 : span_compare(args_text(first->row->entry->args),
                                args_text(second->row->entry->args));
}

/* Takes `items`, also if they are not `whole`. */
static struct image *finish(const struct image *base, struct items *items, bool whole,
                            struct error *err)
{
    const char *name = buffer_span(&items->names).data;
    whole = whole && buffer_ok(&items->names, err);
    for (uint32_t i = 0; whole && i < items->rows.count; i++) {
        items->list[i].name.data = name;
        name += items->list[i].name.size;
    }
    if (whole)
        qsort(items->list, items->rows.count, sizeof *items->list, by_key);
    struct image *image = whole ? layout_make(base, &items->rows, err) : NULL;
    if (image)
        return image;
    GUARD(catalog_lock(items->catalog));
    items->rows.free(&items->rows);
    return NULL;
}

struct image *snapshot_take(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    /* The caller may be inside SQLite, with a mutex that the holder of a database's lock needs. */
    STORE_NO_WAIT;
    AUTO_KERNELS struct kernels kernels = {0};
    if (!query_kernels(catalog, QUERY_MIOPEN, arch->name, &kernels, err))
        return NULL;
    /* A size lies behind its blob, so this may read whole stores: best from front to back. */
    kernels_sort_by_store(&kernels);
    struct items *items = items_new(catalog, NULL, kernels.list.count, err);
    bool whole = true;
    for (size_t i = 0; items && whole && i < kernels.list.count; i++)
        whole = add_item(items, ((const struct row *)kernels.list.items[i])->entry, err);
    return items ? finish(NULL, items, whole, err) : NULL;
}

/* The row that `image` has for the entry's key, or NULL. Under the lock. */
static const struct row *row_in(const struct image *image, struct catalog *catalog,
                                const struct entry *entry, struct buffer *name)
{
    if (name->size)
        buffer_resize(name, 0);
    if (!entry_kernel_name(catalog, entry, name) || !entry->args->text)
        return NULL;
    uint32_t number;
    const struct row_shape key = {buffer_span(name), args_text(entry->args), 0};
    const struct items *items = (const struct items *)layout_find(image, &key, &number);
    return items ? items->list[number].row : NULL;
}

static int by_address(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

/* Finds the entries that are new to `base`, each once. False if one of its own has changed. */
static bool find_additions(struct catalog *catalog, const struct image *base,
                           const struct vector *changed, struct vector *added)
{
    AUTO_BUFFER struct buffer name = {0};
    struct error ignored;
    GUARD(catalog_lock(catalog));
    for (size_t i = 0; i < changed->count; i++) {
        struct entry *entry = changed->items[i];
        const struct row *shown = row_in(base, catalog, entry, &name);
        if (shown ? shown != entry_live_row(entry) : !vector_add(added, entry, &ignored))
            return false;
    }
    vector_sort(added, by_address);
    vector_drop_repeats(added);
    return !name.failed;
}

struct image *snapshot_update(struct catalog *catalog, const struct arch *arch,
                              const struct image *base, const struct vector *changed,
                              struct error *err)
{
    AUTO(vector_free) struct vector added = {0};
    if (!layout_may_extend(base) || !find_additions(catalog, base, changed, &added))
        return snapshot_take(catalog, arch, err);
    STORE_NO_WAIT;
    struct items *first = (struct items *)((const struct segment *)base->segments.items[0])->rows;
    struct items *items = items_new(catalog, first, added.count, err);
    bool whole = true;
    for (size_t i = 0; items && whole && i < added.count; i++)
        whole = add_item(items, added.items[i], err);
    return items ? finish(base, items, whole, err) : NULL;
}
