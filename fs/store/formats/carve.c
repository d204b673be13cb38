#include "store/formats/carve.h"

#include "base/bounds.h"

#define TABLE_LEAF 13
#define HASH_TYPE (13 + 2 * MD5_DIGITS)
#define PAGE_MAX 65536

/* An id is STORE_CARVED_ID, the row's own id for precedence, and where its cell is in the file. */
#define OFFSET_BITS 40
#define ROWID_MAX ((UINT64_C(1) << 22) - 1)

struct page_file {
    sqlite3_file *file;
    uint64_t file_size;
    size_t size;
    uint64_t free_list; /* its first page, or 0 */
};

/* A row, as far as it has been read. */
struct carved_row {
    uint64_t rowid, size;
    uint64_t next_page;
    struct buffer payload;
    size_t name, args, blob, hash, number; /* where each column starts */
    uint64_t number_type;
};

static void cell_free(struct carved_row *cell)
{
    buffer_free(&cell->payload);
}

static uint64_t big_endian(struct span bytes, size_t offset, size_t size)
{
    bytes = span_head(span_skip(bytes, offset), size);
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return value;
}

static uint64_t take_varint(struct span *rest)
{
    uint64_t value = 0;
    for (unsigned i = 0; rest->size; i++) {
        uint8_t byte = (uint8_t)rest->data[0];
        *rest = span_skip(*rest, 1);
        value = i == 8 ? value << 8 | byte : value << 7 | (byte & 0x7f);
        if (i == 8 || byte < 0x80)
            break;
    }
    return value;
}

/* Replaces the buffer's bytes. What is past the file's end reads as zeros. */
static bool read_page(const struct page_file *pages, uint64_t number, struct buffer *page)
{
    buffer_resize(page, 0);
    char *data = buffer_reserve(page, pages->size);
    uint64_t offset = (number - 1) * pages->size;
    if (!data || number == 0 || offset >= pages->file_size)
        return false;
    int result = pages->file->pMethods->xRead(pages->file, data, (int)pages->size, (int64_t)offset);
    buffer_resize(page, pages->size);
    return result == SQLITE_OK || result == SQLITE_IOERR_SHORT_READ;
}

/* Without a header, the pages are taken to have SQLite's default size, as MIOpen's do. */
static struct page_file pages_of(struct connection *connection)
{
    struct page_file pages = {sql_file(connection, SQLITE_FCNTL_FILE_POINTER),
                              (uint64_t)connection->store->opened.size, .size = 4096};
    char bytes[100] = {0};
    struct span header = {bytes, sizeof bytes};
    pages.file->pMethods->xRead(pages.file, bytes, sizeof bytes, 0);
    size_t size = big_endian(header, 16, 2) == 1 ? PAGE_MAX : (size_t)big_endian(header, 16, 2);
    if (size >= 512 && (size & (size - 1)) == 0 && big_endian(header, 21, 3) == 0x402020) {
        pages.size = size;
        pages.free_list = big_endian(header, 32, 4);
    }
    return pages;
}

/* Finds the columns, if the record has the shape of a kern_db row. */
static bool parse_record(struct carved_row *cell)
{
    struct span rest = buffer_span(&cell->payload);
    uint64_t header = take_varint(&rest), id = take_varint(&rest);
    uint64_t name = take_varint(&rest), args = take_varint(&rest), blob = take_varint(&rest);
    uint64_t hash = take_varint(&rest), number = take_varint(&rest);
    if (header != cell->payload.size - rest.size || id != 0 || hash != HASH_TYPE || name < 13 ||
        args < 13 || blob < 12 || name % 2 == 0 || args % 2 == 0 || blob % 2 != 0 ||
        (name - 13) / 2 > KEY_MAX || (args - 13) / 2 > KEY_MAX || (blob - 12) / 2 > OBJECT_MAX)
        return false;
    cell->name = (size_t)header;
    cell->args = cell->name + (size_t)(name - 13) / 2;
    cell->blob = cell->args + (size_t)(args - 13) / 2;
    cell->hash = cell->blob + (size_t)(blob - 12) / 2;
    cell->number = cell->hash + MD5_DIGITS;
    cell->number_type = number;
    /* Types 1 to 4 take as many bytes; 8 and 9 are the numbers 0 and 1. */
    return number >= 1 && (number <= 4 || number == 8 || number == 9) &&
           cell->size == cell->number + (number <= 4 ? number : 0);
}

/* Reads the part of the cell that is in its own page. */
static bool open_cell(const struct page_file *pages, struct span page, size_t offset,
                      struct carved_row *cell)
{
    struct span rest = span_skip(page, offset);
    cell->size = take_varint(&rest);
    cell->rowid = take_varint(&rest);
    uint64_t most = pages->size - 35, least = (pages->size - 12) * 32 / 255 - 23;
    uint64_t local = cell->size;
    if (local > most)
        local = least + (cell->size - least) % (pages->size - 4);
    if (local > most)
        local = least;
    if (local > rest.size || cell->size > pages->file_size)
        return false;
    cell->next_page = big_endian(rest, (size_t)local, 4);
    buffer_add(&cell->payload, span_head(rest, (size_t)local));
    return parse_record(cell);
}

static bool read_cell_to(const struct page_file *pages, struct carved_row *cell, size_t end)
{
    AUTO_BUFFER struct buffer page = {0};
    while (cell->payload.size < end && !cell->payload.failed &&
           read_page(pages, cell->next_page, &page)) {
        cell->next_page = big_endian(buffer_span(&page), 0, 4);
        buffer_add(&cell->payload, span_skip(buffer_span(&page), 4));
    }
    cell->payload.failed |= page.failed;
    return cell->payload.size >= end;
}

static struct span column(const struct carved_row *cell, size_t start, size_t end)
{
    return span_skip(span_head(buffer_span(&cell->payload), end), start);
}

/* Free pages still hold rows that were deleted or replaced. */
static void mark_free_pages(const struct page_file *pages, bool *is_free, uint64_t count)
{
    AUTO_BUFFER struct buffer page = {0};
    uint64_t trunk = pages->free_list;
    while (trunk <= count && !is_free[trunk] && read_page(pages, trunk, &page)) {
        is_free[trunk] = true;
        struct span bytes = buffer_span(&page);
        for (size_t i = 0; i < big_endian(bytes, 4, 4) && 8 + 4 * i < bytes.size; i++) {
            uint64_t leaf = big_endian(bytes, 8 + 4 * i, 4);
            is_free[leaf <= count ? leaf : 0] = true;
        }
        trunk = big_endian(bytes, 0, 4);
    }
}

struct carving {
    struct page_file pages;
    uint64_t budget; /* rows that share their pages could otherwise take any time to read */
    const struct scan *scan;
};

static bool carve_page(struct carving *carving, uint64_t number, struct span page,
                       struct error *err)
{
    for (size_t i = 0; i < big_endian(page, 3, 2) && 8 + 2 * i < page.size; i++) {
        size_t offset = (size_t)big_endian(page, 8 + 2 * i, 2);
        AUTO(cell_free) struct carved_row cell = {0};
        bool found =
            open_cell(&carving->pages, page, offset, &cell) && cell.size <= carving->budget;
        carving->budget -= found ? cell.size : 0;
        found = found && read_cell_to(&carving->pages, &cell, cell.blob);
        uint64_t rank = cell.rowid < ROWID_MAX ? cell.rowid : ROWID_MAX;
        struct store_key key = {
            .id = STORE_CARVED_ID |
                  (int64_t)(rank << OFFSET_BITS | ((number - 1) * page.size + offset)),
            .name = column(&cell, cell.name, cell.args),
            .args = column(&cell, cell.args, cell.blob),
        };
        if (!buffer_ok(&cell.payload, err) ||
            (found && !carving->scan->visit(carving->scan->context, &key, NULL, err)))
            return false;
    }
    return true;
}

bool carve_scan(const struct scan *scan, struct error *err)
{
    struct page_file pages = pages_of(scan->connection);
    struct carving carving = {pages, 2 * pages.file_size, scan};
    uint64_t count = (pages.file_size + pages.size - 1) / pages.size;
    AUTO_FREE bool *is_free = allocated(calloc((size_t)count + 1, sizeof *is_free), err);
    if (!is_free)
        return false;
    mark_free_pages(&pages, is_free, count);
    AUTO_BUFFER struct buffer page = {0};
    for (uint64_t number = 2; number <= count; number++)
        if (!is_free[number] && read_page(&pages, number, &page) && page.data[0] == TABLE_LEAF &&
            !carve_page(&carving, number, buffer_span(&page), err))
            return false;
    return buffer_ok(&page, err);
}

bool carve_read(struct connection *connection, int64_t id, bool with_bytes, struct blob *blob,
                struct error *err)
{
    struct page_file pages = pages_of(connection);
    uint64_t offset = (uint64_t)id & ((UINT64_C(1) << OFFSET_BITS) - 1);
    AUTO_BUFFER struct buffer page = {0};
    AUTO(cell_free) struct carved_row cell = {0};
    bool whole = read_page(&pages, offset / pages.size + 1, &page) &&
                 open_cell(&pages, buffer_span(&page), (size_t)(offset % pages.size), &cell) &&
                 read_cell_to(&pages, &cell, (size_t)cell.size);
    if (!buffer_ok(&page, err) || !buffer_ok(&cell.payload, err))
        return false;
    if (!whole || !md5_parse(column(&cell, cell.hash, cell.number), &blob->info.md5))
        return fail(err, EIO, "part of its row is lost");
    struct span bytes = column(&cell, cell.blob, cell.hash);
    uint64_t size = big_endian(column(&cell, cell.number, (size_t)cell.size), 0, 4);
    size += cell.number_type == 9;
    blob->info.size = (uint32_t)(size ? size : bytes.size);
    blob->info.hashed = true;
    blob->codec = size ? codec_detect(bytes) : CODEC_RAW;
    if (with_bytes)
        buffer_add(&blob->bytes, bytes);
    return buffer_ok(&blob->bytes, err);
}
