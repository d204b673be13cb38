#include "image/btree.h"

/* A child pointer, a rowid and the cell's own pointer. */
#define TABLE_CELL_MAX 11
#define NEW_NODE UINT32_MAX

/* Neighbouring entries of one level, with the children around them. */
struct run {
    uint32_t *entries, *children;
    uint32_t count;
};

static bool make_run(const struct btree *tree, struct run *run, uint32_t room, bool has_children,
                     struct error *err)
{
    size_t size = ((size_t)room + 1) * sizeof(uint32_t);
    *run = (struct run){.entries = arena_take(tree->arena, size, err)};
    return run->entries && (!has_children || (run->children = arena_take(tree->arena, size, err)));
}

static enum page_kind kind_of(const struct btree *tree, struct run run)
{
    return !tree->index ? TABLE_INTERIOR : run.children ? INDEX_INTERIOR : INDEX_LEAF;
}

/* Makes a node of the entries from `start` to `end`, and puts it at the end of `above`. */
static bool add_node(const struct btree *tree, struct run run, uint32_t start, uint32_t end,
                     uint32_t number, struct run *above, struct error *err)
{
    struct btree_node *node = arena_take(tree->arena, sizeof *node, err);
    if (!node || (number == NEW_NODE && !vector_add(tree->nodes, node, err)))
        return false;
    *node =
        (struct btree_node){run.count || tree->index ? kind_of(tree, run) : TABLE_LEAF, end - start,
                            run.entries + start, run.children ? run.children + start : NULL};
    number = number == NEW_NODE ? (uint32_t)tree->nodes->count - 1 : number;
    tree->nodes->items[number] = node;
    above->children[above->count] = number;
    return true;
}

/*
 * Fills pages from the left, the first in the place of node `number`. The entry after a full page
 * goes up a level, as the divider. At least four entries fit on a page.
 */
static bool pack(const struct btree *tree, struct run run, uint32_t number, struct run *above,
                 struct error *err)
{
    enum page_kind kind = kind_of(tree, run);
    size_t room = page_room(kind);
    uint32_t start = 0;
    if (!make_run(tree, above, run.count / 3 + 1, true, err))
        return false;
    for (uint32_t i = 0; i < run.count; i++) {
        const struct btree_keys *keys = tree->index;
        size_t cell = keys ? index_cell_room(kind, keys->record_size(keys->context, run.entries[i]))
                           : TABLE_CELL_MAX;
        if (cell <= room) {
            room -= cell;
            continue;
        }
        i -= i + 1 == run.count; /* The last page must not be empty. */
        if (!add_node(tree, run, start, i, number, above, err))
            return false;
        above->entries[above->count++] = run.entries[i];
        number = NEW_NODE;
        start = i + 1;
        room = page_room(kind);
    }
    return add_node(tree, run, start, run.count, number, above, err);
}

/* Adds levels until one node is on top. */
static bool finish(struct btree *tree, struct run top, struct error *err)
{
    while (top.count)
        if (!pack(tree, top, NEW_NODE, &top, err))
            return false;
    tree->root = top.children[0];
    return true;
}

bool btree_build(struct btree *tree, uint32_t count, struct error *err)
{
    struct run run;
    if (!make_run(tree, &run, count, false, err))
        return false;
    for (; run.count < count; run.count++)
        run.entries[run.count] = run.count;
    return pack(tree, run, NEW_NODE, &run, err) && finish(tree, run, err);
}

/* Of the first entry that is not before `key`. */
static uint32_t place_of(const struct btree *tree, const struct btree_node *node, const void *key)
{
    uint32_t low = tree->index ? 0 : node->count;
    for (uint32_t high = node->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (tree->index->compare(tree->index->context, node->entries[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void splice(uint32_t *out, const uint32_t *old, uint32_t count, uint32_t at,
                   uint32_t removed, const uint32_t *added, uint32_t added_count)
{
    out = mempcpy(out, old, at * sizeof *out);
    out = mempcpy(out, added, added_count * sizeof *out);
    memcpy(out, old + at + removed, (count - at - removed) * sizeof *out);
}

/* `above` gets what stands for node `number` afterwards. */
static bool insert(const struct btree *tree, uint32_t number, uint32_t entry, const void *key,
                   struct run *above, struct error *err)
{
    const struct btree_node *node = tree->nodes->items[number];
    uint32_t at = place_of(tree, node, key);
    struct run added = {&entry, NULL, 1}, run;
    if (node->children && !insert(tree, node->children[at], entry, key, &added, err))
        return false;
    if (!added.count)
        return make_run(tree, above, 0, true, err) && (above->children[0] = number, true);
    if (!make_run(tree, &run, node->count + added.count, node->children, err))
        return false;
    run.count = node->count + added.count;
    splice(run.entries, node->entries, node->count, at, 0, added.entries, added.count);
    if (node->children)
        splice(run.children, node->children, node->count + 1, at, 1, added.children,
               added.count + 1);
    return pack(tree, run, number, above, err);
}

bool btree_insert(struct btree *tree, uint32_t entry, const void *key, struct error *err)
{
    struct run top;
    return insert(tree, tree->root, entry, key, &top, err) && finish(tree, top, err);
}

bool btree_find(const struct btree *tree, const void *key, uint32_t *entry)
{
    for (const struct btree_node *node = tree->nodes->items[tree->root];;) {
        uint32_t at = place_of(tree, node, key);
        *entry = at < node->count ? node->entries[at] : 0;
        if (at < node->count && tree->index->compare(tree->index->context, *entry, key) == 0)
            return true;
        if (!node->children)
            return false;
        node = tree->nodes->items[node->children[at]];
    }
}
