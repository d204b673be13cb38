/*
 * `.miopen/db/`: a directory for MIOPEN_SYSTEM_DB_PATH. `<arch><any CU count>.kdb` is the arch's
 * image, and MIOpen's other files come from sysdb_view.c.
 *
 * A node is one snapshot. Names here hold for a second only, and a lookup after that gets a new
 * node if kernels have changed.
 */
#include "tree/internal.h"

#include "base/clock.h"
#include "image/image.h"

#include <stdio.h>

#define EXTENSION ".kdb"

/* A new snapshot starts with a cold page cache, so a stream of saves gets one a second. */
#define SNAPSHOT_LIFE SECOND

/* Offsets in the listing: archs by their serial numbers, then sysdb's files. */
#define SYSDB_OFFSET (UINT64_C(1) << 56)

struct image_node {
    struct node node;
    struct image *image; /* fixed */
    int64_t made_at;     /* on the steady clock */
    uint64_t generation; /* of its arch, before it was made */
};

static struct arch *arch_named(struct tree *tree, struct span name)
{
    struct target target;
    if (!target_parse(name, &target))
        return NULL;
    GUARD(tree->lock);
    const struct entry *entry = entry_find(tree->catalog, catalog_root(tree->catalog), target.arch);
    return entry && entry->kind == ENTRY_DIRECTORY ? entry_arch(entry) : NULL;
}

static bool find_current(struct tree *tree, const struct arch *arch, struct found *found,
                         uint64_t *generation)
{
    GUARD(tree->lock);
    *generation = arch->generation;
    struct image_node *known = (struct image_node *)node_at(&db_view, arch->entry, false);
    if (!known ||
        (known->generation != arch->generation && clock_steady() - known->made_at > SNAPSHOT_LIFE))
        return false;
    found->node = node_ref(&known->node);
    node_stat(tree, found->node, &found->stat);
    return true;
}

static bool find_image(struct tree *tree, struct arch *arch, struct found *found, struct error *err)
{
    GUARD(&tree->making_image);
    uint64_t generation;
    if (find_current(tree, arch, found, &generation))
        return true;
    struct image *image = image_new(tree->catalog, arch, err);
    if (!image)
        return false;
    lock_take(tree->lock);
    nodes_retire(&db_view, arch->entry, NODE_SUPERSEDED);
    found->node = node_new(&db_view, arch->entry, false, err);
    if (found->node) {
        struct image_node *made = (struct image_node *)found->node;
        *made = (struct image_node){made->node, image, clock_steady(), generation};
        made->node.meta = entry_fresh_meta(tree->catalog, ENTRY_FILE);
        node_stat(tree, found->node, &found->stat);
    } else {
        image_free(image);
    }
    lock_release(tree->lock);
    return found->node != NULL;
}

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    struct span text = span_of(name->text);
    /* SQLite probes for these two before each query. */
    if (span_ends(text, EXTENSION "-journal") || span_ends(text, EXTENSION "-wal")) {
        found->validity = VALID_UNTIL_NOTICE;
        return true;
    }
    found->validity = VALID_BRIEFLY;
    if (!span_ends(text, EXTENSION))
        return sysdb_find(tree, name->text, found, err);
    struct arch *arch = arch_named(tree, span_head(text, text.size - strlen(EXTENSION)));
    return !arch || find_image(tree, arch, found, err);
}

static bool list_archs(struct tree *tree, uint64_t after, struct listing *listing)
{
    GUARD(tree->lock);
    const struct serial_list *archs = &catalog_root(tree->catalog)->folder->children;
    for (const struct entry *entry; (entry = serial_list_after(archs, after));
         after = entry->serial) {
        const struct node *known = node_at(&db_view, entry, false);
        struct found found =
            found_outline(&db_view, (known ? known->meta : entry->meta).inode, false);
        char name[ARCH_SIZE + sizeof EXTENSION];
        snprintf(name, sizeof name, "%s" EXTENSION, entry_arch(entry)->name);
        if (entry->kind == ENTRY_DIRECTORY &&
            !listing_add(tree, listing, name, &found, entry->serial))
            return false;
    }
    return true;
}

static bool list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                 struct error *err)
{
    /* Nothing watches sysdb, so the kernel must not keep this listing. */
    lock_take(tree->lock);
    directory->meta.mtime = clock_wall();
    notice_node(tree, directory);
    lock_release(tree->lock);
    if (after < SYSDB_OFFSET && !list_archs(tree, after, listing))
        return true;
    return sysdb_list(tree, after < SYSDB_OFFSET ? 0 : after - SYSDB_OFFSET, SYSDB_OFFSET, listing,
                      err);
}

static void announce(struct tree *tree, struct entry *entry, bool replaced)
{
    (void)tree, (void)replaced;
    if (entry->args)
        entry->args->arch->generation++;
}

static uint64_t size_of(const struct node *node)
{
    return image_size(((const struct image_node *)node)->image);
}

static bool read_image(struct tree *tree, const struct node *node, uint64_t offset, size_t size,
                       struct buffer *out, struct error *err)
{
    (void)tree;
    return image_read(((const struct image_node *)node)->image, offset, size, out, err);
}

static void release(struct node *node)
{
    image_free(((struct image_node *)node)->image);
}

static const struct computed_file image_file = {sizeof(struct image_node), size_of, read_image,
                                                release};

const struct view db_view = {
    .tag = 4,
    .lookup = lookup,
    .list = list,
    .announce = announce,
    .computed = &image_file,
};
