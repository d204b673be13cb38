/* Looking up and listing, for the views whose directories are the catalog's own. */
#include "tree/internal.h"

/* Another program can replace a row between the catalog's last look and ours. */
#define STALE_TRIES 64

/* Offsets 1 and 2 are those of "." and "..". */
#define DOTS 2

static bool shows(const struct view *view, const struct entry *entry)
{
    return entry->kind == ENTRY_DIRECTORY ||
           (entry->kind == ENTRY_FILE && (entry->rows || node_at(view, entry, false)));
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
        node_set_row(tree, node, entry->rows);
    }
    return node;
}

static bool measure(struct tree *tree, const struct view *view, struct row *row, uint32_t *size,
                    struct error *err)
{
    if (!row_measure(tree->catalog, row, err))
        return false;
    *size = row->facts.size;
    return !view->measure || view->measure(tree, row, size, err);
}

/* One try. ESTALE if the entry's row changed while it was being measured. */
static bool find_once(struct tree *tree, const struct view *view, struct entry *entry,
                      struct found *found, struct error *err)
{
    AUTO(held_release) struct held held = {.tree = tree};
    {
        GUARD(tree->lock);
        struct node *known = node_at(view, entry, false);
        if (entry->kind == ENTRY_FILE && !(known && known->file))
            held.row = row_ref(entry->rows);
    }
    uint32_t size = 0;
    if (held.row && !measure(tree, view, held.row, &size, err))
        return false;

    GUARD(tree->lock);
    if (!shows(view, entry))
        return true;
    refuse(err, ESTALE);
    bool current = held.row && row_same_content(held.row, entry->rows);
    found->node = node_for(tree, view, entry, current ? &size : NULL, err);
    if (!found->node)
        return false;
    node_stat(tree, found->node, &found->stat);
    found->lasting = entry->veils == 0;
    return true;
}

bool paths_find(struct tree *tree, const struct view *view, struct entry *entry,
                struct found *found, struct error *err)
{
    for (unsigned tries = 1; !find_once(tree, view, entry, found, err); tries++)
        if (err->code != ESTALE || tries == STALE_TRIES)
            return false;
    return true;
}

bool listing_add(struct tree *tree, struct listing *listing, const char *name, struct found *found,
                 uint64_t serial)
{
    if (found->node)
        node_stat(tree, found->node, &found->stat);
    if (listing->add(listing, name, found, serial + DOTS))
        return true;
    node_unref(tree, found->node, 1);
    return false;
}

static struct found outline(const struct view *view, const struct entry *entry)
{
    return (struct found){
        .stat.st_ino = node_inode(view, entry->meta.inode),
        .stat.st_mode = entry->kind == ENTRY_FILE ? S_IFREG : S_IFDIR,
        .lasting = true,
    };
}

void paths_list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing)
{
    const struct view *view = directory->view;
    for (struct entry *entry; (entry = roster_after(&directory->entry->folder->children, after));) {
        after = entry->serial;
        if (!shows(view, entry))
            continue;
        struct found found = outline(view, entry);
        bool measured = entry->rows && entry->rows->measured && !view->measure;
        struct error ignored; /* The name is listed without its node then. */
        if (listing->with_nodes && !entry->veils)
            found.node =
                node_for(tree, view, entry, measured ? &entry->rows->facts.size : NULL, &ignored);
        if (!listing_add(tree, listing, entry->name, &found, entry->serial))
            return;
    }
}

void tree_list(struct tree *tree, struct node *directory, struct listing *listing)
{
    GUARD(tree->lock);
    const struct entry *entry = directory->entry;
    struct found self = outline(directory->view, entry);
    struct found parent = outline(directory->view, entry->parent ? entry->parent : entry);
    if ((listing->offset < 1 && !listing->add(listing, ".", &self, 1)) ||
        (listing->offset < DOTS && !listing->add(listing, "..", &parent, DOTS)))
        return;
    uint64_t after = listing->offset > DOTS ? listing->offset - DOTS : 0;
    directory->view->list(tree, directory, after, listing);
}

void paths_announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced)
{
    struct node *directory = entry->parent ? node_at(view, entry->parent, true) : NULL;
    if (!directory)
        return;
    bool changed = directory->meta.mtime != entry->parent->meta.mtime;
    directory->meta.mtime = entry->parent->meta.mtime;
    if (view == tree->actor)
        return;
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    bool gone = !is_directory && node_at(view, entry, true);
    bool appeared = directory->denied_a_name && shows(view, entry) &&
                    (is_directory ? changed : !node_at(view, entry, false));
    if (replaced || gone || appeared)
        notice_name(tree, directory, entry->name);
    if (changed)
        notice_node(tree, directory);
}
