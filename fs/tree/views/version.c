/*
 * `.miopen/cache/<arch>/<version>`, which the 2026 source of MIOpen adds to its cache directory.
 * It is an unlisted link to ".", so each kernel keeps one path and one inode.
 *
 * It must be there before any mkdir, which a reader of a read-only bind mount cannot make. But a
 * name that is there cannot be created as a file, so only what looks like a real version is.
 */
#include "tree/paths.h"

#define TARGET "."
#define MADE_MAX 64

/* What follows "MAJOR.MINOR.PATCH.", or NULL if the name does not start so. */
static const char *tweak_of(const char *name)
{
    for (int part = 0; part < 3; part++) {
        size_t digits = strspn(name, "0123456789");
        if (!digits || name[digits] != '.')
            return NULL;
        name += digits + 1;
    }
    return name;
}

bool version_is_shown(const struct tree *tree, const char *name)
{
    const char *tweak = tweak_of(name);
    if (!tweak)
        return false;
    char after_hash = tweak[strspn(tweak, "0123456789abcdef")];
    bool shown = !after_hash || after_hash == '-' || !catalog_is_writable(tree->catalog);
    for (size_t i = 0; !shown && i < tree->versions.count; i++)
        shown = strcmp(tree->versions.items[i], name) == 0;
    return shown;
}

bool version_find(struct tree *tree, struct node *directory, struct found *found, struct error *err)
{
    struct node *node = node_ref(node_at(&version_view, directory->entry, false));
    if (!node && (node = node_new(&version_view, directory->entry, false, err))) {
        ((struct computed_node *)node)->link = TARGET;
        ((struct computed_node *)node)->size = strlen(TARGET);
    }
    /* So that the name is invalidated when a plain file takes it. */
    directory->has_negative_dentry = true;
    found->validity = VALID_UNTIL_INVALIDATED;
    return found_node(tree, node, found);
}

bool version_make(struct tree *tree, const char *name, struct error *err)
{
    if (!tweak_of(name) || tree->versions.count == MADE_MAX)
        return refuse(err, EINVAL);
    /* Linux takes only a directory as the answer to mkdir. MIOpen looks again after EEXIST. */
    return vector_adopt(&tree->versions, strdup(name), err) && refuse(err, EEXIST);
}

static bool refuse_to_read(const struct node *node, uint64_t offset, size_t size,
                           struct buffer *out, struct error *err)
{
    (void)node, (void)offset, (void)size, (void)out;
    return refuse(err, EINVAL);
}

const struct view version_view = {
    .tag = 6,
    .node_size = sizeof(struct computed_node),
    .compute = refuse_to_read,
};
