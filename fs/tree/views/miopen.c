/* `.miopen/` itself, which holds the two views that MIOpen loads from. */
#include "tree/paths.h"

static const struct {
    const char *name;
    const struct view *view;
} children[] = {{"cache", &cache_view}, {"db", &db_view}};

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    GUARD(tree->lock);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        if (strcmp(name->text, children[i].name) == 0)
            return paths_find(tree, children[i].view, catalog_root(tree->catalog), found, err);
    return true;
}

static bool list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                 struct error *err)
{
    (void)err;
    GUARD(tree->lock);
    for (size_t i = after; i < COUNT_OF(children); i++) {
        struct found found = found_outline(children[i].view, directory->entry->meta.inode, true);
        if (!listing_add(tree, listing, children[i].name, &found, i + 1))
            break;
    }
    return true;
}

const struct view miopen_view = {
    .tag = 3,
    .root_name = ".miopen",
    .needs_no_keys = true,
    .lookup = lookup,
    .list = list,
};
