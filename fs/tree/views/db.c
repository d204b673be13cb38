/*
 * `.miopen/db/`: a directory for MIOPEN_SYSTEM_DB_PATH. `<arch><any CU count>.kdb` is the arch's
 * image, and MIOpen's other files come from sysdb.c.
 *
 * A node is one snapshot. Names here hold for a second only, and a lookup after that gets a new
 * node if kernels have changed.
 */
#include "tree/paths.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "image/snapshot.h"

#include <stdio.h>

#define EXTENSION ".kdb"

/* A new snapshot starts with a cold page cache, so a stream of saves gets one a second. */
#define SNAPSHOT_LIFE SECOND

#define CHANGES_MAX 4096

/* Offsets in the listing: archs by their serial numbers, then sysdb's files. */
#define SYSDB_OFFSET (UINT64_C(1) << 56)

struct image_node {
    struct computed_node computed;
    struct image *image;   /* NULL while it is being made, then fixed */
    int64_t made_at;       /* on the steady clock */
    uint64_t generation;   /* of its arch, before it was made */
    struct vector changed; /* entries, with references: one for each generation since, or fewer */
};

static struct image_node *newest_image(const struct arch *arch)
{
    struct node *node = arch->entry->observer_data;
    while (node && node->view != &db_view)
        node = node->next;
    return (struct image_node *)node;
}

void db_note_change(struct entry *entry)
{
    struct error ignored; /* The next image is then made from all rows. */
    struct image_node *newest = entry->args ? newest_image(entry_arch(entry)) : NULL;
    if (newest && newest->changed.count < CHANGES_MAX &&
        vector_add(&newest->changed, entry, &ignored))
        entry_ref(entry);
}

static void forget_changes(struct tree *tree, struct image_node *node)
{
    for (size_t i = 0; i < node->changed.count; i++)
        entry_unref(tree->catalog, node->changed.items[i]);
    vector_free(&node->changed);
}

/* Under the lock, which it releases meanwhile. Other lookups see the node without its image. */
static struct node *make_image(struct tree *tree, struct arch *arch, struct error *err)
{
    struct image_node *last = newest_image(arch);
    if (last && last->generation + last->changed.count != arch->generation)
        last = NULL;
    struct node *node = node_new(&db_view, arch->entry, false, err);
    if (!node)
        return NULL;
    struct image_node *made = (struct image_node *)node;
    node->state = NODE_SUPERSEDED;
    node->meta = entry_fresh_meta(tree->catalog, ENTRY_FILE);
    made->generation = arch->generation;
    made->computed.readers = access_of_arch(tree, arch);
    node_ref((struct node *)last);
    lock_release(tree->lock);
    struct image *image =
        last ? snapshot_update(tree->catalog, arch, last->image, &last->changed, err)
             : snapshot_take(tree->catalog, arch, err);
    lock_take(tree->lock);
    if (last)
        forget_changes(tree, last);
    node_unref(tree, (struct node *)last, 1);
    if (!image) {
        node_unref(tree, node, 1);
        return NULL;
    }
    made->image = image;
    made->computed.size = image_size(image);
    made->made_at = clock_steady();
    /* Linux forgets a name's new node at once, and asks again. So the listed one has a reference of
     * ours. */
    struct node *listed = node_at(&db_view, arch->entry, false);
    nodes_retire(&db_view, arch->entry, NODE_SUPERSEDED);
    node_unref(tree, listed, 1);
    node->state = NODE_LISTED;
    return node_ref(node);
}

static bool find_image(struct tree *tree, const char *name, struct found *found, struct error *err)
{
    GUARD(tree->lock);
    const struct entry *entry = entry_find(tree->catalog, catalog_root(tree->catalog), name);
    if (!entry || entry->kind != ENTRY_DIRECTORY)
        return true;
    struct arch *arch = entry_arch(entry);
    while (true) {
        struct node *known = node_at(&db_view, entry, false);
        const struct image_node *shown = (struct image_node *)known;
        const struct image_node *newest = newest_image(arch);
        bool being_made = newest && !newest->image;
        if (known &&
            (being_made || (shown->generation == arch->generation && !shown->computed.outdated) ||
             clock_steady() - shown->made_at <= SNAPSHOT_LIFE))
            return found_node(tree, node_ref(known), found);
        if (!being_made)
            return found_node(tree, make_image(tree, arch, err), found);
        lock_release(tree->lock);
        bool slept = interrupt_sleep(MILLISECOND, err);
        lock_take(tree->lock);
        if (!slept)
            return false;
    }
}

static bool lookup(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err)
{
    struct span text = span_of(name->text);
    /* SQLite probes for these two before each query. */
    if (span_ends(text, EXTENSION "-journal") || span_ends(text, EXTENSION "-wal")) {
        found->validity = VALID_UNTIL_INVALIDATED;
        return true;
    }
    found->validity = VALID_BRIEFLY;
    if (!span_ends(text, EXTENSION))
        return sysdb_find(tree, name->text, found, err);
    struct target target;
    if (!target_parse(span_head(text, text.size - strlen(EXTENSION)), &target))
        return true;
    return tree->config.offer ? offer_view_find(tree, &target, found, err)
                              : find_image(tree, target.arch, found, err);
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
    invalidate_node(tree, directory);
    lock_release(tree->lock);
    bool all = after >= SYSDB_OFFSET || (!tree->config.offer && list_archs(tree, after, listing));
    if (!all && tree->config.offer && !offer_view_list(tree, after, listing, &all, err))
        return false;
    return !all || sysdb_list(tree, after < SYSDB_OFFSET ? 0 : after - SYSDB_OFFSET, SYSDB_OFFSET,
                              listing, err);
}

static bool read_image(const struct node *node, uint64_t offset, size_t size, struct buffer *out,
                       struct error *err)
{
    return image_read(((const struct image_node *)node)->image, offset, size, out, err);
}

static void release(struct tree *tree, struct node *node)
{
    forget_changes(tree, (struct image_node *)node);
    image_free(((struct image_node *)node)->image);
}

const struct view db_view = {
    .tag = 4,
    .needs_no_keys = true,
    .lookup = lookup,
    .list = list,
    .node_size = sizeof(struct image_node),
    .compute = read_image,
    .release = release,
};
