/* Gives every page its place, from the sizes of the keys and objects alone. */
#include "image/internal.h"

/* A child pointer, a rowid and the cell's own pointer take 11 bytes at most. */
#define TABLE_FANOUT 360U

struct record layout_row(const struct item *item, struct span object, const char *hash)
{
    struct record record = {0};
    record_add_null(&record); /* the id, which is the rowid */
    record_add_text(&record, item->name);
    record_add_text(&record, args_text(item->row->entry->args));
    record_add_blob(&record, object);
    record_add_text(&record, (struct span){hash, MD5_DIGITS});
    record_add_number(&record, 0);
    return record;
}

struct record layout_index_entry(const struct image *image, uint32_t item)
{
    struct record record = {0};
    record_add_text(&record, image->items[item].name);
    record_add_text(&record, args_text(image->items[item].row->entry->args));
    record_add_number(&record, item + 1);
    return record;
}

uint32_t layout_row_pages(const struct item *item)
{
    struct record record = layout_row(item, (struct span){NULL, item->row->info.size}, NULL);
    return 1 + overflow_pages(TABLE_LEAF, record_size(&record));
}

static size_t entry_size(const struct image *image, uint32_t item)
{
    struct record record = layout_index_entry(image, item);
    return record_size(&record);
}

static void lay_out_table(struct image *image, uint64_t *slot)
{
    /* Without rows, the one leaf is empty, and has a slot of its own. */
    image->table[0] = (struct level){.slot = (uint32_t)*slot, .pages = image->count};
    *slot += image->count == 0;
    for (image->table_depth = 1; image->table[image->table_depth - 1].pages > 1;) {
        uint32_t below = image->table[image->table_depth - 1].pages;
        struct level *level = &image->table[image->table_depth++];
        level->slot = (uint32_t)*slot;
        level->pages = (below + TABLE_FANOUT - 1) / TABLE_FANOUT;
        *slot += level->pages;
    }
}

/* Fills pages from the left. The entry after a full page goes up a level, as the divider. */
static void pack_level(const struct image *image, struct level *level, struct level *above)
{
    enum page_kind kind = level->items ? INDEX_INTERIOR : INDEX_LEAF;
    size_t room = page_room(kind);
    level->starts[level->pages++] = 0;
    for (uint32_t i = 0; i < level->count; i++) {
        size_t cell = index_cell_room(kind, entry_size(image, level->items ? level->items[i] : i));
        if (cell <= room) {
            room -= cell;
            continue;
        }
        i -= i + 1 == level->count; /* The last page must not be empty. */
        above->items[above->count++] = level->items ? level->items[i] : i;
        level->starts[level->pages++] = i + 1;
        room = page_room(kind);
    }
    level->starts[level->pages] = level->count + 1;
}

static bool lay_out_index(struct image *image, uint64_t *slot, struct error *err)
{
    image->index[0].count = image->count;
    for (struct level *level = image->index;; level++) {
        size_t most_pages = level->count / 3 + 2;
        level->starts = allocated(calloc(most_pages + 1, sizeof *level->starts), err);
        level[1].items = allocated(calloc(most_pages, sizeof *level->items), err);
        if (!level->starts || !level[1].items)
            return false;
        pack_level(image, level, &level[1]);
        level->slot = (uint32_t)*slot;
        *slot += level->pages;
        image->index_depth++;
        if (level->pages == 1)
            return true;
    }
}

bool layout_build(struct image *image, struct error *err)
{
    uint64_t slot = 1;
    lay_out_table(image, &slot);
    if (!lay_out_index(image, &slot, err))
        return false;
    image->key_overflow_slot = (uint32_t)slot;
    for (uint32_t i = 0; i < image->count; i++) {
        image->items[i].key_slot = (uint32_t)slot;
        slot += overflow_pages(INDEX_LEAF, entry_size(image, i));
    }
    image->rows_slot = (uint32_t)slot;
    for (uint32_t i = 0; i < image->count; i++) {
        image->items[i].slot = (uint32_t)slot;
        slot += layout_row_pages(&image->items[i]);
    }
    image->slots = (uint32_t)slot;
    return slot < INT32_MAX / 2 || fail(err, EFBIG, "the kernels would pass SQLite's 4 TiB limit");
}
