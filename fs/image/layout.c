/* Gives every page its place, from the sizes of the keys and objects alone. */
#include "image/layout.h"

#include "base/bounds.h"

#include <stdatomic.h>

#define SLOTS_MAX (INT32_MAX / 2) /* SQLite's 4 TiB */
#define GAP 128                   /* after each sparse row: more than Linux reads ahead */
#define ROOM_MAX (uint32_t)((OBJECT_MAX + 4 * KEY_MAX) / PAGE_BYTES)

struct lineage {
    atomic_uint references;
    struct arena arena;
    struct vector rows; /* of all its images */
};

/* The last segment in which the uint32_t at `field` is not above `value`. */
static const struct segment *find_segment(const struct image *image, size_t field, uint32_t value)
{
    size_t low = 0;
    for (size_t high = image->segments.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        uint32_t first;
        memcpy(&first, (const char *)image->segments.items[middle] + field, sizeof first);
        *(first <= value ? &low : &high) = middle;
    }
    return image->segments.items[low];
}

static const struct segment *segment_of(const struct image *image, uint32_t row)
{
    return find_segment(image, offsetof(struct segment, first_row), row);
}

const struct segment *layout_segment_at(const struct image *image, uint32_t slot)
{
    return find_segment(image, offsetof(struct segment, slot), slot);
}

uint32_t layout_node_slot(const struct image *image, uint32_t node)
{
    const struct segment *segment = find_segment(image, offsetof(struct segment, first_node), node);
    return segment->slot + node - segment->first_node;
}

uint32_t layout_row_slot(const struct image *image, uint32_t row)
{
    const struct segment *segment = segment_of(image, row);
    return segment->row_slots[row - segment->first_row];
}

uint32_t layout_key_slot(const struct image *image, uint32_t row)
{
    const struct segment *segment = segment_of(image, row);
    return segment->key_slots[row - segment->first_row];
}

static struct row_shape shape_of(const struct image *image, uint32_t row)
{
    const struct segment *segment = segment_of(image, row);
    return segment->rows->shape(segment->rows, row - segment->first_row);
}

struct record layout_row(const struct row_shape *shape, struct span object, const char *hash)
{
    struct record record = {0};
    record_add_null(&record); /* the id, which is the rowid */
    record_add_text(&record, shape->name);
    record_add_text(&record, shape->args);
    record_add_blob(&record, object);
    record_add_text(&record, (struct span){hash, MD5_DIGITS});
    record_add_number(&record, 0);
    return record;
}

struct record layout_index_entry(const struct image *image, uint32_t row)
{
    struct row_shape shape = shape_of(image, row);
    struct record record = {0};
    record_add_text(&record, shape.name);
    record_add_text(&record, shape.args);
    record_add_number(&record, row + 1);
    return record;
}

uint32_t layout_row_pages(const struct row_shape *shape)
{
    struct record record = layout_row(shape, (struct span){NULL, shape->size}, NULL);
    return 1 + overflow_pages(TABLE_LEAF, record_size(&record));
}

static size_t entry_size(const void *image, uint32_t row)
{
    struct row_shape shape = shape_of(image, row);
    return index_record_size(shape.name.size, shape.args.size);
}

static int compare_key(const void *image, uint32_t row, const void *key)
{
    const struct row_shape shape = shape_of(image, row), *wanted = key;
    int order = span_compare(shape.name, wanted->name);
    return order ? order : span_compare(shape.args, wanted->args);
}

static bool place_nodes(struct image *image, const struct segment *segment, struct error *err)
{
    const struct btree_keys keys = {image, entry_size, compare_key};
    struct btree table = {&image->nodes, &image->lineage->arena, NULL, image->table_root};
    struct btree index = {&image->nodes, &image->lineage->arena, &keys, image->index_root};
    bool placed = segment->first_row ||
                  ((image->count == 1 || btree_build(&table, image->count - !!image->count, err)) &&
                   btree_build(&index, image->count, err));
    for (uint32_t row = segment->first_row; placed && row && row < image->count; row++) {
        struct row_shape key = shape_of(image, row);
        placed = btree_insert(&table, row - 1, NULL, err) && btree_insert(&index, row, &key, err);
    }
    image->table_root = table.root;
    image->index_root = index.root;
    return placed;
}

/* Rows of unknown size share out what SQLite's limit leaves. */
static bool place_rows(struct image *image, struct segment *segment, struct error *err)
{
    const struct image_rows *rows = segment->rows;
    size_t size = ((size_t)rows->count + 1) * sizeof(uint32_t);
    if (!(segment->key_slots = arena_take(&image->lineage->arena, size, err)) ||
        !(segment->row_slots = arena_take(&image->lineage->arena, size, err)))
        return false;
    uint32_t gap = rows->sparse ? GAP : 0, unknown = 0;
    uint64_t slot = segment->slot + image->nodes.count - segment->first_node, known = gap;
    for (uint32_t i = 0; i < rows->count; i++) {
        struct row_shape shape = rows->shape(rows, i);
        segment->key_slots[i] = (uint32_t)slot;
        slot += overflow_pages(INDEX_LEAF, index_record_size(shape.name.size, shape.args.size));
        segment->row_slots[i] = shape.size == SIZE_UNKNOWN ? 0 : layout_row_pages(&shape) + gap;
        unknown += shape.size == SIZE_UNKNOWN;
        known += segment->row_slots[i];
    }
    segment->key_slots[rows->count] = (uint32_t)slot;
    if (slot + known + (uint64_t)unknown * GAP >= SLOTS_MAX)
        return fail(err, EFBIG, "the kernels would pass SQLite's 4 TiB limit");
    uint64_t room = unknown ? (SLOTS_MAX - 1 - slot - known) / unknown : 0;
    slot += gap;
    for (uint32_t i = 0; i < rows->count; i++) {
        uint32_t pages = segment->row_slots[i];
        segment->row_slots[i] = (uint32_t)slot;
        slot += pages ? pages : room < ROOM_MAX ? room : ROOM_MAX;
    }
    image->slots = segment->row_slots[rows->count] = (uint32_t)slot;
    return true;
}

static bool copy_vector(struct vector *to, const struct vector *from, struct error *err)
{
    size_t room = from->count + 16;
    void **items = allocated(calloc(room, sizeof *items), err);
    if (items && from->count)
        memcpy(items, from->items, from->count * sizeof *items);
    *to = (struct vector){items, items ? from->count : 0, items ? room : 0};
    return items != NULL;
}

static bool add_segment(struct image *image, struct image_rows *rows, struct error *err)
{
    struct segment *segment = arena_take(&image->lineage->arena, sizeof *segment, err);
    if (!segment || !vector_add(&image->segments, segment, err))
        return false;
    *segment =
        (struct segment){rows, image->count, (uint32_t)image->nodes.count, .slot = image->slots};
    image->count += rows->count;
    return place_nodes(image, segment, err) && place_rows(image, segment, err) &&
           vector_add(&image->lineage->rows, rows, err);
}

struct image *layout_make(const struct image *base, struct image_rows *rows, struct error *err)
{
    static const struct image empty = {.table_root = NO_NODE, .slots = 1};
    struct lineage *lineage = base ? base->lineage : allocated(calloc(1, sizeof *lineage), err);
    struct image *image = lineage ? allocated(malloc(sizeof *image), err) : NULL;
    if (!image) {
        free(base ? NULL : lineage);
        return NULL;
    }
    base = base ? base : &empty;
    *image = *base;
    image->lineage = lineage;
    image->segments = image->nodes = (struct vector){0};
    lineage->references++;
    if (copy_vector(&image->segments, &base->segments, err) &&
        copy_vector(&image->nodes, &base->nodes, err) && add_segment(image, rows, err))
        return image;
    /* Its base is still there, or the lineage has no rows, so this needs no lock. */
    image_free(image);
    return NULL;
}

bool layout_may_extend(const struct image *image)
{
    /* Replaced nodes stay in the arena, and each segment adds a few. */
    return image->count > 1 && image->segments.count == image->lineage->rows.count &&
           image->segments.count < 256 + image->count / 256;
}

struct image_rows *layout_find(const struct image *image, const struct row_shape *key,
                               uint32_t *number)
{
    const struct btree_keys keys = {image, entry_size, compare_key};
    struct vector nodes = image->nodes;
    if (!btree_find(&(struct btree){&nodes, NULL, &keys, image->index_root}, key, number))
        return NULL;
    const struct segment *segment = segment_of(image, *number);
    *number -= segment->first_row;
    return segment->rows;
}

void image_free(struct image *image)
{
    if (!image)
        return;
    struct lineage *lineage = image->lineage;
    vector_free(&image->segments);
    vector_free(&image->nodes);
    free(image);
    if (--lineage->references)
        return;
    for (size_t i = lineage->rows.count; i-- > 0;) {
        struct image_rows *rows = lineage->rows.items[i];
        rows->free(rows);
    }
    vector_free(&lineage->rows);
    arena_free(&lineage->arena);
    free(lineage);
}

uint64_t image_size(const struct image *image)
{
    return (uint64_t)page_of_slot(image->slots - 1) * PAGE_BYTES;
}
