/* The tree that users see: `<arch>/<solver>/<source>.<digest>.co`, and their own files. */
#include "tree/internal.h"

#include <linux/limits.h>

/* Reachable by name but not listed, so that a walk of the tree meets each kernel once. */
static const struct view *hidden_view(const struct tree *tree, const struct name *name)
{
    static const struct view *const views[] = {&elf_view, &miopen_view};
    for (size_t i = 0; i < COUNT_OF(views) && name->directory == tree->root; i++)
        if (strcmp(name->text, views[i]->root_name) == 0)
            return views[i];
    return NULL;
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
            found->validity = VALID_UNTIL_NOTICE;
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

static struct entry *place(struct tree *tree, const struct name *name, struct error *err)
{
    return entry_make(tree->catalog, name->directory->entry, name->text, err);
}

const struct view main_view = {
    .tag = 0,
    .lookup = lookup,
    .list = paths_list,
    .announce = announce,
    .place = place,
    .mkdir = names_mkdir,
    .rmdir = names_rmdir,
};
