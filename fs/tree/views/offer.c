/* The stores in a job's `.miopen/db`, as image/offer.h has them. None of this wakes the catalog. */
#include "tree/paths.h"

#include "image/offer.h"

#include <stdio.h>

struct offer_node {
    struct computed_node computed;
    uint64_t tag; /* fixed, like the rest */
    struct image *image;
    char *link;
};

static struct node *find_node(struct tree *tree, uint64_t tag)
{
    for (struct node *node = catalog_root(tree->catalog)->observer_data; node; node = node->next)
        if (node->view == &offer_view && ((struct offer_node *)node)->tag == tag)
            return node_ref(node);
    return NULL;
}

/* Under the lock, which it releases meanwhile. */
static struct node *make_node(struct tree *tree, struct offered *offered, struct error *err)
{
    lock_release(tree->lock);
    struct image *image = offered->stock ? offer_image(tree->config.offer, offered, err) : NULL;
    lock_take(tree->lock);
    struct node *node = image || offered->link
                            ? node_new(&offer_view, catalog_root(tree->catalog), false, err)
                            : NULL;
    if (!node) {
        image_free(image);
        return NULL;
    }
    struct offer_node *made = (struct offer_node *)node;
    made->tag = offered->tag;
    made->image = image;
    made->computed.size = image ? image_size(image) : strlen(offered->link);
    made->computed.link = made->link = STEAL(offered->link);
    node->meta = entry_fresh_meta(tree->catalog, ENTRY_FILE);
    return node;
}

bool offer_view_find(struct tree *tree, const struct target *target, struct found *found,
                     struct error *err)
{
    AUTO(offered_free) struct offered offered = {0};
    if (!offer_find(tree->config.offer, target, &offered, err))
        return err->code == ENOENT;
    GUARD(tree->lock);
    struct node *known = find_node(tree, offered.tag);
    return found_node(tree, known ? known : make_node(tree, &offered, err), found);
}

bool offer_view_list(struct tree *tree, uint64_t skip, struct listing *listing, bool *all,
                     struct error *err)
{
    AUTO(vector_free_items) struct vector archs = {0};
    if (!offer_archs(tree->config.offer, &archs, err))
        return false;
    GUARD(tree->lock);
    *all = true;
    for (size_t i = skip; i < archs.count && *all; i++) {
        char name[ARCH_SIZE + sizeof ".kdb"];
        snprintf(name, sizeof name, "%s.kdb", (const char *)archs.items[i]);
        /* Only a lookup tells a link from an image. */
        struct found found = found_outline(&offer_view, i + 1, false);
        found.stat.st_mode = 0;
        *all = listing_add(tree, listing, name, &found, i + 1);
    }
    return true;
}

static bool read_image(const struct node *node, uint64_t offset, size_t size, struct buffer *out,
                       struct error *err)
{
    struct image *image = ((const struct offer_node *)node)->image;
    return image ? image_read(image, offset, size, out, err) : refuse(err, EINVAL);
}

static void release(struct tree *tree, struct node *node)
{
    (void)tree;
    image_free(((struct offer_node *)node)->image);
    free(((struct offer_node *)node)->link);
}

const struct view offer_view = {
    .tag = 7, .node_size = sizeof(struct offer_node), .compute = read_image, .release = release};
