/* The tree that users see: `<arch>/<solver>/<source>.<digest>.co`, and their own files. */
#include "tree/internal.h"

#include <linux/limits.h>

/* Reachable by name but not listed, so that a walk of the tree meets each kernel once. */
static const struct view *hidden_view(const struct tree *tree, const struct name *name)
{
    return name->directory == tree->root && strcmp(name->text, elf_view.root_name) == 0 ? &elf_view
                                                                                        : NULL;
}

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    const struct view *hidden = hidden_view(tree, name);
    if (hidden)
        return paths_find(tree, hidden, catalog_root(tree->catalog), found, err);
    AUTO(held_release) struct held held = {.tree = tree};
    {
        GUARD(tree->lock);
        struct entry *entry = entry_find(tree->catalog, name->directory->entry, name->text);
        if (!entry || entry->kind == ENTRY_ABSENT) {
            name->directory->denied_a_name = true;
            found->lasting = true;
            return strlen(name->text) <= NAME_MAX || refuse(err, ENAMETOOLONG);
        }
        if (veil_hides(tree, entry, name->thread))
            return true;
        held.entry = entry_ref(entry);
    }
    return paths_find(tree, &main_view, held.entry, found, err);
}

static void announce(struct tree *tree, struct entry *entry, bool replaced)
{
    paths_announce(tree, &main_view, entry, replaced);
}

const struct view main_view = {
    .tag = 0,
    .writable = true,
    .lookup = lookup,
    .list = paths_list,
    .announce = announce,
};
