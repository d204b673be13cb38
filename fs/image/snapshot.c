/* Takes the rows that an image shows, and lets go of them. */
#include "image/internal.h"

#include "catalog/content.h"
#include "catalog/query.h"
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
static bool add_item(struct image *image, const struct entry *entry, struct error *err)
{
    struct key key = {image->catalog, entry};
    GUARD(catalog_lock(image->catalog));
    if (!row_read_current(image->catalog, live_row, measure, &key, err))
        return err->code == ESTALE || err->code == EBUSY;
    struct row *row = live_row(&key);
    if (!row)
        return true;
    size_t before = image->names.size;
    entry_kernel_name(image->catalog, entry, &image->names);
    struct item *item = &image->items[image->count++];
    *item = (struct item){.row = row_ref(row), .name.size = image->names.size - before};
    item->kept = row_is_changeable(row) && image->kept_bytes + row->info.size <= KEPT_MAX;
    if (item->kept) {
        image->kept_bytes += row->info.size;
        row_hold(image->catalog, row);
        lock_release(catalog_lock(image->catalog));
        struct error ignored; /* It reads as a miss if it is gone already. */
        row_prepare(image->catalog, row, &ignored);
        lock_take(catalog_lock(image->catalog));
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

static bool collect(struct image *image, const struct arch *arch, struct error *err)
{
    /* The caller may be inside SQLite, with a mutex that the holder of a database's lock needs. */
    STORE_NO_WAIT;
    AUTO_KERNELS struct kernels kernels = {0};
    if (!query_kernels(image->catalog, QUERY_MIOPEN, arch->name, &kernels, err))
        return false;
    /* A size lies behind its blob, so this may read whole stores: best from front to back. */
    kernels_sort_by_store(&kernels);
    image->items = allocated(calloc(kernels.list.count + 1, sizeof *image->items), err);
    for (size_t i = 0; image->items && i < kernels.list.count; i++)
        if (!add_item(image, ((const struct row *)kernels.list.items[i])->entry, err))
            return false;
    if (!image->items || !buffer_ok(&image->names, err))
        return false;
    const char *name = buffer_span(&image->names).data;
    for (uint32_t i = 0; i < image->count; i++) {
        image->items[i].name.data = name;
        name += image->items[i].name.size;
    }
    qsort(image->items, image->count, sizeof *image->items, by_key);
    return true;
}

struct image *image_new(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    struct image *image = allocated(calloc(1, sizeof *image), err);
    if (!image)
        return NULL;
    image->catalog = catalog;
    if (collect(image, arch, err) && layout_build(image, err))
        return image;
    GUARD(catalog_lock(catalog));
    image_free(image);
    return NULL;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    for (uint32_t i = 0; i < image->count; i++) {
        struct item *item = &image->items[i];
        if (item->kept || item->held)
            row_release(image->catalog, item->row);
        row_unref(image->catalog, item->row);
    }
    for (size_t i = 0; i < LEVELS_MAX; i++) {
        free(image->index[i].items);
        free(image->index[i].starts);
    }
    buffer_free(&image->names);
    free(image->items);
    free(image);
}

uint64_t image_size(const struct image *image)
{
    return (uint64_t)page_of_slot(image->slots - 1) * PAGE_BYTES;
}
