/* The tree that users see: `<arch>/<solver>/<source>.<digest>.co`, and their own files. */
#include "tree/names.h"
#include "tree/whiteout.h"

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
    GUARD(tree->lock);
    const struct view *hidden = hidden_view(tree, name);
    if (hidden)
        return paths_find(tree, hidden, catalog_root(tree->catalog), found, err);
    struct entry *entry = entry_find(tree->catalog, name->directory->entry, name->text);
    if (!entry || entry->kind == ENTRY_ABSENT) {
        name->directory->has_negative_dentry = true;
        found->validity = VALID_UNTIL_INVALIDATED;
        return strlen(name->text) <= NAME_MAX || refuse(err, ENAMETOOLONG);
    }
    return whiteout_hides(tree, entry, name->thread) ||
           paths_find(tree, &main_view, entry, found, err);
}

static struct entry *place(struct tree *tree, const struct name *name, struct error *err)
{
    return entry_make(tree->catalog, name->directory->entry, name->text, err);
}

const struct view main_view = {
    .tag = 0,
    .lookup = lookup,
    .list = paths_list,
    .announce = paths_announce,
    .place = place,
    .mkdir = names_mkdir,
    .rmdir = names_rmdir,
};
