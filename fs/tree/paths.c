#include "tree/paths.h"

#include "catalog/watch.h"

/* Offsets 1 and 2 are those of "." and "..". */
#define DOTS 2

enum entry_kind view_kind(const struct view *view, const struct entry *entry)
{
    bool lacks_file =
        entry->kind == ENTRY_FILE && !view_row(view, entry) && !node_at(view, entry, false);
    return lacks_file ? ENTRY_ABSENT : entry->kind;
}

enum validity view_validity(const struct view *view, const struct entry *entry)
{
    /* The kernel keeps a dentry's timeout across a rename, after which the view may not show it. */
    bool may_move_out_of_sight = view->shown_row && !entry->args && entry->kind == ENTRY_FILE;
    return entry->whiteouts || may_move_out_of_sight ? VALID_ONCE : VALID_UNTIL_INVALIDATED;
}

/* The entry's node, if it has one or can be given one of `size` bytes; else NULL. */
static struct node *node_for(struct tree *tree, const struct view *view, struct entry *entry,
                             const uint32_t *size, struct error *err)
{
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    struct node *node = node_ref(node_at(view, entry, is_directory));
    if (node || (!is_directory && !size))
        return node;
    node = node_new(view, entry, is_directory, err);
    if (node && !is_directory) {
        node->size = *size;
        node_set_row(tree, node, view_row(view, entry));
    }
    return node;
}

struct size_query {
    struct tree *tree;
    const struct view *view;
    const struct entry *entry;
    uint32_t size;
};

/* An open file has its size already. */
static struct row *row_to_measure(void *context)
{
    const struct size_query *query = context;
    const struct node *known = node_at(query->view, query->entry, false);
    return known && known->file ? NULL : view_row(query->view, query->entry);
}

static bool measure(void *context, struct row *row, struct error *err)
{
    struct size_query *query = context;
    if (!row_prepare(query->tree->catalog, row, err))
        return false;
    query->size = row->info.size;
    return !query->view->measure || query->view->measure(query->tree, row, &query->size, err);
}

bool paths_find(struct tree *tree, const struct view *view, struct entry *entry,
                struct found *found, struct error *err)
{
    struct size_query query = {tree, view, entry_ref(entry), 0};
    bool ok = row_read_current(tree->catalog, row_to_measure, measure, &query, err);
    if (ok && view_kind(view, entry) != ENTRY_ABSENT) {
        found->validity = view_validity(view, entry);
        ok = found_node(tree, node_for(tree, view, entry, &query.size, err), found);
    }
    entry_unref(tree->catalog, entry);
    return ok;
}

bool found_node(struct tree *tree, struct node *node, struct found *found)
{
    found->node = node;
    if (node)
        node_stat(tree, node, &found->stat);
    return node != NULL;
}

bool listing_add(struct tree *tree, struct listing *listing, const char *name, struct found *found,
                 uint64_t serial)
{
    found_node(tree, found->node, found);
    if (listing->add(listing, name, found, serial + DOTS))
        return true;
    node_unref(tree, found->node, 1);
    return false;
}

struct found found_outline(const struct view *view, uint64_t inode, bool is_directory)
{
    return (struct found){
        .stat.st_ino = node_inode(view, inode),
        .stat.st_mode = is_directory ? S_IFDIR : S_IFREG,
        .validity = VALID_UNTIL_INVALIDATED,
    };
}

bool paths_list_one(struct tree *tree, const struct view *view, struct entry *entry,
                    const char *name, struct listing *listing)
{
    enum entry_kind kind = view_kind(view, entry);
    if (kind == ENTRY_ABSENT)
        return true;
    struct found found = found_outline(view, entry->meta.inode, kind == ENTRY_DIRECTORY);
    found.validity = view_validity(view, entry);
    const struct row *row = view_row(view, entry);
    bool measured = row && row->measured && !view->measure;
    struct error ignored; /* The name is listed without its node then. */
    if (listing->with_nodes && found.validity == VALID_UNTIL_INVALIDATED)
        found.node = node_for(tree, view, entry, measured ? &row->info.size : NULL, &ignored);
    return listing_add(tree, listing, name, &found, entry->serial);
}

bool paths_list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                struct error *err)
{
    (void)err;
    GUARD(tree->lock);
    struct serial_list_walk walk =
        serial_list_walk_after(&directory->entry->folder->children, after);
    struct entry *entry = serial_list_next(&walk);
    while (entry && paths_list_one(tree, directory->view, entry, entry->name, listing))
        entry = serial_list_next(&walk);
    return true;
}

static bool list_dots(struct tree *tree, const struct node *directory, struct listing *listing)
{
    GUARD(tree->lock);
    const struct entry *entry = directory->entry;
    struct found self = found_outline(directory->view, entry->meta.inode, true);
    struct found parent =
        found_outline(directory->view, (entry->parent ? entry->parent : entry)->meta.inode, true);
    return (listing->offset >= 1 || listing->add(listing, ".", &self, 1)) &&
           (listing->offset >= DOTS || listing->add(listing, "..", &parent, DOTS));
}

bool tree_list(struct tree *tree, struct node *directory, struct listing *listing,
               struct error *err)
{
    if (!directory->view->needs_no_keys)
        catalog_wake(tree->catalog);
    uint64_t after = listing->offset > DOTS ? listing->offset - DOTS : 0;
    return !list_dots(tree, directory, listing) ||
           directory->view->list(tree, directory, after, listing, err);
}

void paths_announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced,
                    bool own)
{
    struct node *directory = entry->parent ? node_at(view, entry->parent, true) : NULL;
    if (!directory)
        return;
    bool changed = directory->meta.mtime != entry->parent->meta.mtime;
    directory->meta.mtime = entry->parent->meta.mtime;
    if (own)
        return;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    bool gone = !is_directory && node_at(view, entry, true);
    bool appeared = directory->has_negative_dentry && view_kind(view, entry) != ENTRY_ABSENT &&
                    (is_directory ? changed : !node_at(view, entry, false));
    if (replaced || gone || appeared)
        invalidate_name(tree, directory, entry->name);
    if (changed)
        invalidate_node(tree, directory);
}
