/* Computes the pages that a read asks for. */
#include "image/layout.h"

#include "store/schema.h"

/* More than a row takes beyond its key and its object. */
#define ROW_OVERHEAD 64

/* Beyond this, Linux's own read-ahead has grown large enough. */
#define SURPLUS_MAX MIB

static uint32_t node_page(const struct image *image, uint32_t node)
{
    return page_of_slot(layout_node_slot(image, node));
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
    add_schema_row(&page, "table", "kern_db",
                   image->table_root == NO_NODE ? page_of_slot(layout_row_slot(image, 0))
                                                : node_page(image, image->table_root),
                   MIOPEN_TABLE_SQL);
    add_schema_row(&page, "index", "idx_kern_db", node_page(image, image->index_root),
                   MIOPEN_INDEX_SQL);
}

/* On a table's lowest level, the children are the rows' leaves. */
static uint32_t child_page(const struct image *image, const struct btree_node *node, uint32_t at)
{
    if (node->children)
        return node_page(image, node->children[at]);
    return node->kind == TABLE_INTERIOR
               ? page_of_slot(layout_row_slot(image, node->entries[0] + at))
               : 0;
}

static void write_node(const struct image *image, const struct btree_node *node, uint8_t *bytes)
{
    struct page page = page_begin(bytes, node->kind, child_page(image, node, node->count));
    for (uint32_t i = 0; i < node->count; i++) {
        uint32_t row = node->entries[i];
        struct cell cell = {.child = child_page(image, node, i), .rowid = row + 1};
        struct record record;
        if (node->kind != TABLE_INTERIOR) {
            record = layout_index_entry(image, row);
            cell.record = &record;
            cell.overflow = page_of_slot(layout_key_slot(image, row));
        }
        page_add(&page, &cell);
    }
}

/* The last of a segment's rows whose pages start at or before the slot. */
static uint32_t row_at(const struct segment *segment, const uint32_t *starts, uint32_t slot)
{
    uint32_t low = 0;
    for (uint32_t high = segment->rows->count; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(starts[middle] <= slot ? &low : &high) = middle;
    }
    return low;
}

/* The row that a read is in the middle of. */
struct open_row {
    const struct image *image;
    struct image_rows *rows; /* NULL if there is none */
    struct row_visit visit;
    struct md5_text hash;
    struct record record;
    uint32_t pages; /* that the record takes */
};

static void close_row(struct open_row *open)
{
    struct image_rows *rows = STEAL(open->rows);
    if (rows)
        rows->close(rows, &open->visit);
}

static bool open_row(struct open_row *open, struct image_rows *rows, const struct row_shape *shape,
                     struct row_visit visit, struct error *err)
{
    close_row(open);
    open->rows = rows;
    open->visit = visit;
    if (!rows->open(rows, &open->visit, err))
        return false;
    open->hash = md5_format(open->visit.md5);
    open->record = layout_row(shape, open->visit.object, open->hash.text);
    /* A field past the last column is ignored, and keeps the row's pages in use. */
    struct record full =
        layout_row(shape, (struct span){NULL, rows->sparse ? 0 : shape->size}, NULL);
    if (record_size(&full) > record_size(&open->record))
        record_pad(&open->record, record_size(&full));
    open->pages = 1 + overflow_pages(TABLE_LEAF, record_size(&open->record));
    return true;
}

static struct row_visit row_visit_of(const struct segment *segment, uint32_t number,
                                     const struct row_shape *shape)
{
    if (shape->size != SIZE_UNKNOWN)
        return (struct row_visit){number, .room = shape->size, .pages = layout_row_pages(shape)};
    uint32_t pages = segment->row_slots[number + 1] - segment->row_slots[number];
    size_t bytes = (size_t)(pages - 1) * (PAGE_BYTES - 4);
    size_t taken = shape->name.size + shape->args.size + ROW_OVERHEAD;
    return (struct row_visit){number, .room = bytes > taken ? bytes - taken : 0, .pages = pages};
}

static bool write_row_page(struct open_row *open, const struct segment *segment, uint32_t slot,
                           uint8_t *bytes, struct error *err)
{
    uint32_t number = row_at(segment, segment->row_slots, slot);
    uint32_t index = slot - segment->row_slots[number];
    if (open->rows != segment->rows || open->visit.number != number) {
        struct row_shape shape = segment->rows->shape(segment->rows, number);
        struct row_visit visit = row_visit_of(segment, number, &shape);
        visit.at_leaf = index == 0;
        if (index >= visit.pages)
            return true;
        if (!open_row(open, segment->rows, &shape, visit, err))
            return false;
    }
    if (index >= open->pages)
        return true;
    open->visit.served++;
    uint32_t next = page_of_slot(slot + 1);
    if (index > 0) {
        page_overflow(bytes, TABLE_LEAF, &open->record, index - 1, next);
        return true;
    }
    struct page page = page_begin(bytes, TABLE_LEAF, 0);
    page_add(&page, &(struct cell){.rowid = segment->first_row + number + 1,
                                   .record = &open->record,
                                   .overflow = next});
    return true;
}

static bool write_page(struct open_row *open, uint32_t page, uint8_t *bytes, struct error *err)
{
    const struct image *image = open->image;
    if (page == LOCK_PAGE)
        return true;
    uint32_t slot = page < LOCK_PAGE ? page - 1 : page - 2;
    const struct segment *segment = layout_segment_at(image, slot);
    if (slot >= segment->row_slots[0])
        return !segment->rows->count || write_row_page(open, segment, slot, bytes, err);
    if (slot == 0) {
        write_schema(image, bytes);
    } else if (slot < segment->key_slots[0]) {
        write_node(image, image->nodes.items[segment->first_node + slot - segment->slot], bytes);
    } else if (slot < segment->key_slots[segment->rows->count]) {
        uint32_t number = row_at(segment, segment->key_slots, slot);
        struct record record = layout_index_entry(image, segment->first_row + number);
        page_overflow(bytes, INDEX_LEAF, &record, slot - segment->key_slots[number],
                      page_of_slot(slot + 1));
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
    for (bool first = true; offset < end; first = false) {
        uint8_t bytes[PAGE_BYTES] = {0};
        if (!write_page(&open, (uint32_t)(offset / PAGE_BYTES + 1), bytes, err))
            return false;
        if (first && open.rows && open.rows->sparse && open.visit.at_leaf &&
            offset % PAGE_BYTES == 0) {
            uint64_t row = (uint64_t)open.pages * PAGE_BYTES;
            row = offset + (row < SURPLUS_MAX ? row : SURPLUS_MAX);
            end = row > end ? row : end;
        }
        struct span part = span_skip((struct span){(char *)bytes, PAGE_BYTES}, offset % PAGE_BYTES);
        part = span_head(part, end - offset);
        buffer_add(out, part);
        offset += part.size;
    }
    return buffer_ok(out, err);
}
