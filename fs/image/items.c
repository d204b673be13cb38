#include "image/items.h"

#include "base/log.h"
#include "catalog/content.h"

#define RECENT_MAX (16 * MIB)

static struct row_shape shape_of(const struct image_rows *rows, uint32_t number)
{
    const struct item *item = &((const struct items *)rows)->list[number];
    return (struct row_shape){item->name, args_text(item->row->entry->args), item->row->info.size};
}

/*
 * Once SQLite has a row's first pages, the rest must stay to be had, whatever befalls its store.
 * Having served them is not enough, as the kernel can drop any page, so the last rows stay here.
 */
static void hold(struct items *items, struct item *item)
{
    size_t size = item->row->info.size;
    if (item->held || item->kept || size > RECENT_MAX)
        return;
    while (items->held_bytes + size > RECENT_MAX) {
        struct item *oldest = items->oldest;
        items->oldest = STEAL(oldest->newer);
        items->held_bytes -= oldest->row->info.size;
        oldest->held = false;
        row_release(items->catalog, oldest->row);
    }
    *(items->oldest ? &items->newest->newer : &items->oldest) = item;
    items->newest = item;
    items->held_bytes += size;
    item->held = true;
    row_hold(items->catalog, item->row);
}

static void close_row(struct image_rows *rows, struct row_visit *visit)
{
    struct items *items = (struct items *)rows;
    struct catalog *catalog = items->catalog;
    struct item *item = &items->list[visit->number];
    lock_take(catalog_lock(catalog));
    item->pages_out += visit->served;
    bool finished = item->pages_out >= visit->pages;
    item->pages_out = finished ? 0 : item->pages_out;
    if (visit->handle && visit->pages > 1)
        hold(items->first, item);
    row_release(catalog, item->row);
    lock_release(catalog_lock(catalog));
    content_release(catalog, visit->handle, finished);
}

/* Whether the item reads as a miss. It stays one, so that its pages agree with each other. */
static bool is_missing(struct catalog *catalog, struct item *item, bool loaded, bool at_leaf)
{
    GUARD(catalog_lock(catalog));
    item->missing |= !loaded && (at_leaf || !item->served);
    item->served |= loaded && !item->missing;
    return item->missing;
}

static bool open_row(struct image_rows *rows, struct row_visit *visit, struct error *err)
{
    struct catalog *catalog = ((struct items *)rows)->catalog;
    struct item *item = &((struct items *)rows)->list[visit->number];
    lock_take(catalog_lock(catalog));
    row_hold(catalog, item->row);
    /* Read-ahead joins rows, so one waits for its database only if a miss would tear it. */
    bool must_wait = item->served && !item->missing && visit->pages > 1;
    lock_release(catalog_lock(catalog));
    AUTO(store_restore_waiting) __attribute__((unused)) bool waited = store_set_waiting(must_wait);
    struct content *content = row_load(catalog, item->row, err);
    bool loaded = content != NULL;
    if (!loaded && err->code == EINTR)
        return false;
    bool fits = loaded && row_fits(catalog, item->row, content_bytes(content));
    if (is_missing(catalog, item, fits, visit->at_leaf)) {
        if (!loaded && err->code != EBUSY)
            log_error(err);
        content_release(catalog, STEAL(content), true);
    } else if (!loaded) {
        return false;
    }
    const struct object_info *info = &item->row->info;
    visit->handle = content;
    visit->object = content ? content_bytes(content) : span_of("");
    visit->md5 = content && info->hashed ? info->md5 : md5_of(visit->object);
    return true;
}

static void free_rows(struct image_rows *rows)
{
    struct items *items = (struct items *)rows;
    for (struct item *item = items->list; item < items->list + rows->count; item++) {
        if (item->kept || item->held)
            row_release(items->catalog, item->row);
        row_unref(items->catalog, item->row);
    }
    buffer_free(&items->names);
    free(items->list);
    free(items);
}

struct items *items_new(struct catalog *catalog, struct items *first, size_t count,
                        struct error *err)
{
    AUTO_FREE struct items *items = allocated(malloc(sizeof *items), err);
    struct item *list = items ? allocated(calloc(count + 1, sizeof *list), err) : NULL;
    if (!list)
        return NULL;
    *items = (struct items){
        .rows = {.shape = shape_of, .open = open_row, .close = close_row, .free = free_rows},
        .catalog = catalog,
        .list = list,
        .first = first ? first : items};
    return STEAL(items);
}
