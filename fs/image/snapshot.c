/* Takes the rows that an image shows, and lets go of them. */
#include "image/internal.h"

#include "catalog/content.h"

/*
 * A user's row can be replaced while an image is open, and is then gone. Copies of this much are
 * kept against that; the rest read as a miss.
 */
#define KEPT_MAX (8 * MIB)

#define STALE_TRIES 8

/* Under the lock. Counts the rows, and takes them too if there is room. */
static uint32_t take_rows(struct image *image, const struct arch *arch)
{
    uint32_t count = 0;
    struct serial_list_walk all_args = serial_list_walk_after(&arch->args, 0);
    for (const struct args *args; (args = serial_list_next(&all_args));) {
        struct serial_list_walk entries = serial_list_walk_after(&args->entries, 0);
        for (const struct entry *entry; (entry = serial_list_next(&entries));) {
            struct row *row = entry_live_row(entry);
            count += row != NULL;
            if (!row || !image->items)
                continue;
            size_t before = image->names.size;
            entry_kernel_name(image->catalog, entry, &image->names);
            image->items[image->count++] =
                (struct item){.row = row_ref(row), .name.size = image->names.size - before};
        }
    }
    return count;
}

static bool collect(struct image *image, const struct arch *arch, struct error *err)
{
    GUARD(catalog_lock(image->catalog));
    image->items = allocated(calloc(take_rows(image, arch) + 1, sizeof *image->items), err);
    if (!image->items)
        return false;
    take_rows(image, arch);
    if (!buffer_ok(&image->names, err))
        return false;
    const char *name = buffer_span(&image->names).data;
    for (uint32_t i = 0; i < image->count; i++) {
        image->items[i].name.data = name;
        name += image->items[i].name.size;
    }
    return true;
}

/* Leaves the item with no row if its key has gone. */
static bool measure(struct catalog *catalog, struct item *item, struct error *err)
{
    for (unsigned tries = 1; item->row && !row_measure(catalog, item->row, err); tries++) {
        if (err->code != ESTALE)
            return false;
        GUARD(catalog_lock(catalog));
        struct row *stale = item->row;
        item->row = tries < STALE_TRIES ? row_ref(entry_live_row(stale->entry)) : NULL;
        row_unref(catalog, stale);
    }
    return true;
}

static void keep(struct image *image, struct item *item, size_t *kept_bytes)
{
    if (!row_is_changeable(item->row) || *kept_bytes + item->row->info.size > KEPT_MAX)
        return;
    *kept_bytes += item->row->info.size;
    item->kept = true;
    lock_take(catalog_lock(image->catalog));
    row_hold(image->catalog, item->row);
    lock_release(catalog_lock(image->catalog));
    struct error err; /* It reads as a miss if it is gone already. */
    refuse(&err, 0);
    row_secure(image->catalog, item->row, &err);
    /* Each further row would wait for the same lock in turn. */
    if (err.code == EBUSY)
        *kept_bytes = KEPT_MAX;
}

static int by_place_in_store(const void *a, const void *b)
{
    const struct row *first = ((const struct item *)a)->row;
    const struct row *second = ((const struct item *)b)->row;
    if (first->layer != second->layer)
        return (uintptr_t)first->layer < (uintptr_t)second->layer ? -1 : 1;
    return (first->id > second->id) - (first->id < second->id);
}

static int by_key(const void *a, const void *b)
{
    const struct item *first = a;
    const struct item *second = b;
    if (!first->row || !second->row)
        return !first->row - !second->row;
    int order = span_compare(first->name, second->name);
    return order ? order
                 : span_compare(args_text(first->row->entry->args),
                                args_text(second->row->entry->args));
}

static bool measure_and_sort(struct image *image, struct error *err)
{
    /* A size lies behind its blob, so this may read whole stores: best from front to back. */
    qsort(image->items, image->count, sizeof *image->items, by_place_in_store);
    size_t kept_bytes = 0;
    for (uint32_t i = 0; i < image->count; i++) {
        if (!measure(image->catalog, &image->items[i], err))
            return false;
        if (image->items[i].row)
            keep(image, &image->items[i], &kept_bytes);
    }
    qsort(image->items, image->count, sizeof *image->items, by_key);
    while (image->count && !image->items[image->count - 1].row)
        image->count--;
    return true;
}

struct image *image_new(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    struct image *image = allocated(calloc(1, sizeof *image), err);
    if (!image)
        return NULL;
    image->catalog = catalog;
    if (collect(image, arch, err) && measure_and_sort(image, err) && layout_plan(image, err))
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
