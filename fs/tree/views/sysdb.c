/*
 * MIOpen's tuning, find and model files, which it expects beside its kernel store. They are served
 * as regular files, and not as links, so that they are there inside a container too.
 *
 * Under `kdb run` they are links, so that an open file does not depend on the driver: MIOpen 5.4
 * retries a failed read of its tuning database without end.
 */
#include "tree/paths.h"

#include "source/sysdb.h"

struct sysdb_node {
    struct computed_node computed;
    struct stamp stamp; /* fixed, like the path */
    char *path;
};

static enum sysdb_use use_of(const struct tree *tree)
{
    return tree->config.links ? SYSDB_LINK : SYSDB_READ;
}

static struct node *find_node(const struct entry *root, const char *path, const struct stamp *stamp)
{
    for (struct node *node = root->observer_data; node; node = node->next)
        if (node->view == &sysdb_view && strcmp(((struct sysdb_node *)node)->path, path) == 0 &&
            stamp_same_database(&((struct sysdb_node *)node)->stamp, stamp))
            return node;
    return NULL;
}

bool sysdb_find(struct tree *tree, const char *name, struct found *found, struct error *err)
{
    struct stamp stamp;
    AUTO_FREE char *path =
        sysdb_resolve(catalog_sysdb(tree->catalog), use_of(tree), name, &stamp, err);
    if (!path)
        return err->code == ENOENT;
    struct audience readers = AUDIENCE_NOBODY;
    if (tree->config.shared)
        audience_of_file(path, &stamp, &readers);
    GUARD(tree->lock);
    struct entry *root = catalog_root(tree->catalog);
    found->node = node_ref(find_node(root, path, &stamp));
    if (!found->node) {
        found->node = node_new(&sysdb_view, root, false, err);
        if (!found->node)
            return false;
        struct sysdb_node *made = (struct sysdb_node *)found->node;
        made->computed.link = tree->config.links ? path : NULL;
        made->computed.size = tree->config.links ? strlen(path) : (uint64_t)stamp.size;
        made->stamp = stamp;
        made->path = STEAL(path);
        found->node->meta = entry_fresh_meta(tree->catalog, ENTRY_FILE);
        found->node->meta.mtime = found->node->meta.atime = stamp.mtime;
    }
    ((struct computed_node *)found->node)->readers = readers;
    return found_node(tree, found->node, found);
}

bool sysdb_list(struct tree *tree, uint64_t skip, uint64_t first_offset, struct listing *listing,
                struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!sysdb_names(catalog_sysdb(tree->catalog), use_of(tree), &names, err))
        return false;
    GUARD(tree->lock);
    for (size_t i = skip; i < names.count; i++) {
        struct found found = found_outline(&sysdb_view, first_offset + i, false);
        if (tree->config.links)
            found.stat.st_mode = S_IFLNK;
        if (!listing_add(tree, listing, names.items[i], &found, first_offset + i + 1))
            break;
    }
    return true;
}

static bool read_file(const struct node *node, uint64_t offset, size_t size, struct buffer *out,
                      struct error *err)
{
    const struct sysdb_node *file = (const struct sysdb_node *)node;
    return sysdb_read(file->path, &file->stamp, offset, size, out, err);
}

static void release(struct tree *tree, struct node *node)
{
    (void)tree;
    free(((struct sysdb_node *)node)->path);
}

const struct view sysdb_view = {
    .tag = 5, .node_size = sizeof(struct sysdb_node), .compute = read_file, .release = release};
