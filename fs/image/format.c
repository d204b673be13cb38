#include "image/format.h"

#include <assert.h>

#define FILE_HEADER_BYTES 100
#define POINTER_BYTES 4U
#define OVERFLOW_BYTES (PAGE_BYTES - POINTER_BYTES)

/* Serial types */
#define TYPE_NULL 0
#define TYPE_INT32 4
#define TYPE_ZERO 8
#define TYPE_BLOB(size) (12 + 2 * (uint64_t)(size))
#define TYPE_TEXT(size) (13 + 2 * (uint64_t)(size))

static void put_number(uint8_t *out, size_t value, size_t bytes)
{
    for (; bytes--; value >>= 8)
        out[bytes] = (uint8_t)value;
}

static size_t varint_size(uint64_t value)
{
    size_t size = 1;
    while (value >>= 7)
        size++;
    return size;
}

/* Leading zero digits are allowed, so any size from varint_size up will do. */
static size_t put_varint_sized(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = size; i--; value >>= 7)
        out[i] = (uint8_t)((value & 0x7f) | (i + 1 < size ? 0x80 : 0));
    return size;
}

static size_t put_varint(uint8_t *out, uint64_t value)
{
    return put_varint_sized(out, value, varint_size(value));
}

static void add_field(struct record *record, uint64_t type, struct span field)
{
    record->types_size += put_varint(record->types + record->types_size, type);
    record->fields[record->count++] = field;
}

void record_add_null(struct record *record)
{
    add_field(record, TYPE_NULL, (struct span){NULL, 0});
}

void record_add_number(struct record *record, uint32_t number)
{
    record->numbers[record->count] = number;
    add_field(record, number ? TYPE_INT32 : TYPE_ZERO, (struct span){NULL, number ? 4 : 0});
}

void record_add_text(struct record *record, struct span text)
{
    add_field(record, TYPE_TEXT(text.size), text);
}

void record_add_blob(struct record *record, struct span blob)
{
    add_field(record, TYPE_BLOB(blob.size), blob);
}

size_t record_size(const struct record *record)
{
    size_t size = 1 + record->types_size;
    for (size_t i = 0; i < record->count; i++)
        size += record->fields[i].size;
    return size;
}

size_t index_record_size(size_t name, size_t args)
{
    return 1 + varint_size(TYPE_TEXT(name)) + varint_size(TYPE_TEXT(args)) + 1 + name + args + 4;
}

void record_pad(struct record *record, size_t size)
{
    size_t missing = size - record_size(record);
    size_t type_size = varint_size(TYPE_BLOB(missing));
    record->types_size += put_varint_sized(record->types + record->types_size,
                                           TYPE_BLOB(missing - type_size), type_size);
    record->fields[record->count++] = (struct span){NULL, missing - type_size};
}

/* A range of a record's bytes on its way into a zeroed page. */
struct window {
    uint8_t *out;
    size_t skip, room;
};

static void pass(struct window *window, const void *data, size_t size)
{
    size_t skipped = size < window->skip ? size : window->skip;
    size_t taken = size - skipped < window->room ? size - skipped : window->room;
    if (data && taken)
        memcpy(window->out, (const char *)data + skipped, taken);
    window->skip -= skipped;
    window->out += taken;
    window->room -= taken;
}

static void copy_record(const struct record *record, struct window window)
{
    pass(&window, &(uint8_t){(uint8_t)(1 + record->types_size)}, 1);
    pass(&window, record->types, record->types_size);
    for (size_t i = 0; i < record->count; i++) {
        uint8_t number[4];
        put_number(number, record->numbers[i], sizeof number);
        pass(&window, record->numbers[i] ? (const void *)number : record->fields[i].data,
             record->fields[i].size);
    }
}

/* How much of a record stays on its b-tree page. The format fixes this rule. */
static size_t local_size(enum page_kind kind, size_t size)
{
    const size_t most = kind == TABLE_LEAF ? PAGE_BYTES - 35 : (PAGE_BYTES - 12) * 64 / 255 - 23;
    const size_t least = (PAGE_BYTES - 12) * 32 / 255 - 23;
    if (size <= most)
        return size;
    size_t filling = least + (size - least) % OVERFLOW_BYTES;
    return filling <= most ? filling : least;
}

uint32_t overflow_pages(enum page_kind kind, size_t size)
{
    return (uint32_t)((size - local_size(kind, size) + OVERFLOW_BYTES - 1) / OVERFLOW_BYTES);
}

static bool is_interior(enum page_kind kind)
{
    return kind == INDEX_INTERIOR || kind == TABLE_INTERIOR;
}

static size_t header_size(enum page_kind kind)
{
    return is_interior(kind) ? 12 : 8;
}

size_t page_room(enum page_kind kind)
{
    return PAGE_BYTES - header_size(kind);
}

size_t index_cell_room(enum page_kind kind, size_t size)
{
    size_t local = local_size(kind, size);
    return 2 + (is_interior(kind) ? POINTER_BYTES : 0) + varint_size(size) + local +
           (local < size ? POINTER_BYTES : 0);
}

static struct page begin_at(uint8_t *bytes, size_t header, enum page_kind kind)
{
    bytes[header] = (uint8_t)kind;
    put_number(bytes + header + 5, PAGE_BYTES, 2);
    return (struct page){bytes, header, PAGE_BYTES, 0, kind};
}

struct page page_begin(uint8_t *bytes, enum page_kind kind, uint32_t right_child)
{
    if (is_interior(kind))
        put_number(bytes + 8, right_child, POINTER_BYTES);
    return begin_at(bytes, 0, kind);
}

struct page page_begin_file(uint8_t *bytes, uint32_t page_count)
{
    static const char magic[] = "SQLite format 3";
    /* No WAL for writing or reading, no reserved bytes, and the three fixed payload fractions. */
    static const uint8_t constants[] = {1, 1, 0, 64, 32, 32};
    memcpy(bytes, magic, sizeof magic);
    put_number(bytes + 16, PAGE_BYTES, 2);
    memcpy(bytes + 18, constants, sizeof constants);
    put_number(bytes + 24, 1, 4); /* change counter */
    put_number(bytes + 28, page_count, 4);
    put_number(bytes + 40, 1, 4);       /* schema cookie */
    put_number(bytes + 44, 4, 4);       /* schema format */
    put_number(bytes + 56, 1, 4);       /* UTF-8 */
    put_number(bytes + 92, 1, 4);       /* the change that the page count is valid for */
    put_number(bytes + 96, 3007000, 4); /* the first version to trust that count */
    return begin_at(bytes, FILE_HEADER_BYTES, TABLE_LEAF);
}

void page_add(struct page *page, const struct cell *cell)
{
    uint8_t head[POINTER_BYTES + 10];
    size_t head_size = is_interior(page->kind) ? POINTER_BYTES : 0;
    put_number(head, cell->child, head_size);
    size_t size = cell->record ? record_size(cell->record) : 0;
    if (cell->record)
        head_size += put_varint(head + head_size, size);
    if (page->kind == TABLE_LEAF || page->kind == TABLE_INTERIOR)
        head_size += put_varint(head + head_size, cell->rowid);

    size_t local = local_size(page->kind, size);
    size_t cell_size = head_size + local + (local < size ? POINTER_BYTES : 0);
    size_t pointer = page->header + header_size(page->kind) + 2 * (size_t)page->cells;
    assert(pointer + 2 + cell_size <= page->content);
    page->content -= cell_size;
    uint8_t *body = mempcpy(page->bytes + page->content, head, head_size);
    if (cell->record)
        copy_record(cell->record, (struct window){body, 0, local});
    if (local < size)
        put_number(body + local, cell->overflow, POINTER_BYTES);

    put_number(page->bytes + pointer, page->content, 2);
    put_number(page->bytes + page->header + 3, ++page->cells, 2);
    put_number(page->bytes + page->header + 5, page->content, 2);
}

void page_overflow(uint8_t *bytes, enum page_kind kind, const struct record *record, uint32_t index,
                   uint32_t next)
{
    size_t size = record_size(record);
    size_t offset = local_size(kind, size) + (size_t)index * OVERFLOW_BYTES;
    put_number(bytes, offset + OVERFLOW_BYTES < size ? next : 0, POINTER_BYTES);
    copy_record(record, (struct window){bytes + POINTER_BYTES, offset, OVERFLOW_BYTES});
}
