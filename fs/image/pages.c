/* Computes the pages that a read asks for. */
#include "image/internal.h"

#include "base/log.h"
#include "catalog/content.h"
#include "store/schema.h"

#define RECENT_MAX (16 * MIB)

static uint32_t table_page(const struct image *image, unsigned depth, uint32_t number)
{
    return page_of_slot(depth == 0 && image->count ? image->items[number].slot
                                                   : image->table[depth].slot + number);
}

static void add_schema_row(struct page *page, const char *type, const char *name, uint32_t root,
                           const char *sql)
{
    struct record record = {0};
    record_add_text(&record, span_of(type));
    record_add_text(&record, span_of(name));
    record_add_text(&record, span_of("kern_db"));
    record_add_number(&record, root);
    record_add_text(&record, span_of(sql));
    page_add(page, &(struct cell){.rowid = page->cells + 1, .record = &record});
}

static void write_schema(const struct image *image, uint8_t *bytes)
{
    struct page page = page_begin_file(bytes, page_of_slot(image->slots - 1));
    add_schema_row(&page, "table", "kern_db", table_page(image, image->table_depth - 1, 0),
                   MIOPEN_TABLE_SQL);
    add_schema_row(&page, "index", "idx_kern_db",
                   page_of_slot(image->index[image->index_depth - 1].slot), MIOPEN_INDEX_SQL);
}

/* Children are shared out evenly, so that no page has just one. */
static uint32_t first_child(const struct image *image, unsigned depth, uint32_t number)
{
    return (uint32_t)((uint64_t)number * image->table[depth - 1].pages / image->table[depth].pages);
}

static void write_table_page(const struct image *image, unsigned depth, uint32_t number,
                             uint8_t *bytes)
{
    if (depth == 0) {
        page_begin(bytes, TABLE_LEAF, 0);
        return;
    }
    uint32_t last = first_child(image, depth, number + 1) - 1;
    struct page page = page_begin(bytes, TABLE_INTERIOR, table_page(image, depth - 1, last));
    for (uint32_t child = first_child(image, depth, number); child < last; child++) {
        uint32_t last_rowid = child + 1;
        for (unsigned below = depth - 1; below > 0; below--)
            last_rowid = first_child(image, below, last_rowid);
        page_add(&page,
                 &(struct cell){.child = table_page(image, depth - 1, child), .rowid = last_rowid});
    }
}

static void write_index_page(const struct image *image, unsigned depth, uint32_t number,
                             uint8_t *bytes)
{
    const struct level *level = &image->index[depth];
    uint32_t below = depth ? level[-1].slot : 0;
    uint32_t end = level->starts[number + 1] - 1;
    struct page page =
        page_begin(bytes, depth ? INDEX_INTERIOR : INDEX_LEAF, page_of_slot(below + end));
    for (uint32_t i = level->starts[number]; i < end; i++) {
        uint32_t item = depth ? level->items[i] : i;
        struct record record = layout_index_entry(image, item);
        page_add(&page, &(struct cell){.child = page_of_slot(below + i),
                                       .record = &record,
                                       .overflow = page_of_slot(image->items[item].key_slot)});
    }
}

/* The level that has the slot; levels lie in the file from the bottom up. */
static unsigned level_of(const struct level *levels, unsigned depth, uint32_t slot)
{
    while (levels[--depth].slot > slot)
        continue;
    return depth;
}

/* The last item whose pages start at or before the slot. */
static uint32_t item_at(const struct image *image, uint32_t slot)
{
    bool of_key = slot < image->rows_slot;
    uint32_t low = 0;
    for (uint32_t high = image->count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        const struct item *item = &image->items[middle];
        *((of_key ? item->key_slot : item->slot) <= slot ? &low : &high) = middle;
    }
    return low;
}

static void write_key_overflow(const struct image *image, uint32_t slot, uint8_t *bytes)
{
    uint32_t item = item_at(image, slot);
    struct record record = layout_index_entry(image, item);
    page_overflow(bytes, INDEX_LEAF, &record, slot - image->items[item].key_slot,
                  page_of_slot(slot + 1));
}

/* The row that a read is in the middle of. */
struct open_row {
    struct image *image;
    struct item *item;
    struct content *content; /* NULL for a miss */
    struct md5_text hash;
    struct record record;
    uint32_t pages;
};

/*
 * Once SQLite has a row's first pages, the rest must stay to be had, whatever befalls its store.
 * Having served them is not enough, as the kernel can drop any page, so the last rows stay here.
 */
static void hold(struct image *image, struct item *item)
{
    size_t size = item->row->info.size;
    if (item->held || item->kept || size > RECENT_MAX)
        return;
    while (image->held_bytes + size > RECENT_MAX) {
        struct item *oldest = image->oldest;
        image->oldest = STEAL(oldest->newer);
        image->held_bytes -= oldest->row->info.size;
        oldest->held = false;
        row_release(image->catalog, oldest->row);
    }
    *(image->oldest ? &image->newest->newer : &image->oldest) = item;
    image->newest = item;
    image->held_bytes += size;
    item->held = true;
    row_hold(image->catalog, item->row);
}

static void close_row(struct open_row *open)
{
    struct catalog *catalog = open->image->catalog;
    struct item *item = STEAL(open->item);
    if (!item)
        return;
    lock_take(catalog_lock(catalog));
    item->pages_out += open->pages;
    open->pages = 0;
    bool finished = item->pages_out >= layout_row_pages(item);
    item->pages_out = finished ? 0 : item->pages_out;
    if (open->content && layout_row_pages(item) > 1)
        hold(open->image, item);
    row_release(catalog, item->row);
    lock_release(catalog_lock(catalog));
    content_release(catalog, STEAL(open->content), finished);
}

/* Whether the item reads as a miss. It stays one, so that its pages agree with each other. */
static bool is_missing(struct image *image, struct item *item, bool loaded, bool at_leaf)
{
    GUARD(catalog_lock(image->catalog));
    item->missing |= !loaded && (at_leaf || !item->served);
    item->served |= loaded && !item->missing;
    return item->missing;
}

static bool open_row(struct open_row *open, struct item *item, bool at_leaf, struct error *err)
{
    struct catalog *catalog = open->image->catalog;
    close_row(open);
    lock_take(catalog_lock(catalog));
    row_hold(catalog, item->row);
    /* Read-ahead joins rows, so one waits for its database only if a miss would tear it. */
    bool must_wait = item->served && !item->missing && layout_row_pages(item) > 1;
    lock_release(catalog_lock(catalog));
    AUTO(store_restore_waiting) __attribute__((unused)) bool waited = store_set_waiting(must_wait);
    open->content = row_load(catalog, item->row, err);
    open->item = item;
    bool loaded = open->content != NULL;
    if (!loaded && err->code == EINTR)
        return false;
    bool fits = loaded && row_fits(catalog, item->row, content_bytes(open->content));
    if (is_missing(open->image, item, fits, at_leaf)) {
        if (!loaded && err->code != EBUSY)
            log_error(err);
        content_release(catalog, STEAL(open->content), true);
    } else if (!loaded) {
        return false;
    }

    const struct object_info *info = &item->row->info;
    struct span object = open->content ? content_bytes(open->content) : span_of("");
    open->hash = md5_format(open->content && info->hashed ? info->md5 : md5_of(object));
    open->record = layout_row(item, object, open->hash.text);
    /* A field past the last column is ignored, and keeps the row's pages in use. */
    struct record full = layout_row(item, (struct span){NULL, info->size}, NULL);
    if (record_size(&full) > record_size(&open->record))
        record_pad(&open->record, record_size(&full));
    return true;
}

static bool write_row_page(struct open_row *open, uint32_t slot, uint8_t *bytes, struct error *err)
{
    uint32_t number = item_at(open->image, slot);
    struct item *item = &open->image->items[number];
    uint32_t index = slot - item->slot;
    if (item != open->item && !open_row(open, item, index == 0, err))
        return false;
    open->pages++;
    uint32_t next = page_of_slot(slot + 1);
    if (index > 0) {
        page_overflow(bytes, TABLE_LEAF, &open->record, index - 1, next);
        return true;
    }
    struct page page = page_begin(bytes, TABLE_LEAF, 0);
    page_add(&page, &(struct cell){.rowid = number + 1, .record = &open->record, .overflow = next});
    return true;
}

static bool write_page(struct open_row *open, uint32_t page, uint8_t *bytes, struct error *err)
{
    const struct image *image = open->image;
    if (page == LOCK_PAGE)
        return true;
    uint32_t slot = page < LOCK_PAGE ? page - 1 : page - 2;
    if (slot >= image->rows_slot)
        return write_row_page(open, slot, bytes, err);
    if (slot >= image->key_overflow_slot) {
        write_key_overflow(image, slot, bytes);
    } else if (slot >= image->index[0].slot) {
        unsigned depth = level_of(image->index, image->index_depth, slot);
        write_index_page(image, depth, slot - image->index[depth].slot, bytes);
    } else if (slot > 0) {
        unsigned depth = level_of(image->table, image->table_depth, slot);
        write_table_page(image, depth, slot - image->table[depth].slot, bytes);
    } else {
        write_schema(image, bytes);
    }
    return true;
}

bool image_read(struct image *image, uint64_t offset, size_t size, struct buffer *out,
                struct error *err)
{
    uint64_t end = image_size(image);
    if (offset >= end)
        return true;
    end = size < end - offset ? offset + size : end;
    if (!allocated(buffer_reserve(out, end - offset), err))
        return false;
    AUTO(close_row) struct open_row open = {.image = image};
    while (offset < end) {
        uint8_t bytes[PAGE_BYTES] = {0};
        if (!write_page(&open, (uint32_t)(offset / PAGE_BYTES + 1), bytes, err))
            return false;
        struct span part = span_skip((struct span){(char *)bytes, PAGE_BYTES}, offset % PAGE_BYTES);
        part = span_head(part, end - offset);
        buffer_add(out, part);
        offset += part.size;
    }
    return true;
}
