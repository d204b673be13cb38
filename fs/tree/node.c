#include "tree/node.h"

static void attach(struct node *node, struct entry *entry)
{
    node->entry = entry_ref(entry);
    node->next = entry->observer_data;
    entry->observer_data = node;
}

static void detach(struct tree *tree, struct node *node)
{
    struct node *first = node->entry->observer_data, **link = &first;
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    node->entry->observer_data = first;
    entry_unref(tree->catalog, node->entry);
}

struct node *node_new(const struct view *view, struct entry *entry, bool is_directory,
                      struct error *err)
{
    size_t size = view->compute && !is_directory ? view->node_size : sizeof(struct node);
    struct node *node = allocated(calloc(1, size), err);
    if (!node)
        return NULL;
    *node = (struct node){
        .view = view, .meta = entry->meta, .references = 1, .is_directory = is_directory};
    attach(node, entry);
    return node;
}

struct node *node_at(const struct view *view, const struct entry *entry, bool is_directory)
{
    for (struct node *node = entry->observer_data; node; node = node->next)
        if (node->view == view && node->state == NODE_LISTED && node->is_directory == is_directory)
            return node;
    return NULL;
}

struct node *node_ref(struct node *node)
{
    if (node)
        node->references++;
    return node;
}

void node_unref(struct tree *tree, struct node *node, uint64_t count)
{
    if (!node || (node->references -= count))
        return;
    if (node_is_computed(node) && node->view->release)
        node->view->release(tree, node);
    row_unref(tree->catalog, node->row);
    detach(tree, node);
    free(node);
}

struct arch *node_arch(struct tree *tree, const struct node *node)
{
    GUARD(tree->lock);
    return entry_arch(node->entry);
}

void node_set_row(struct tree *tree, struct node *node, struct row *row)
{
    struct row *old = node->row;
    node->row = row_ref(row);
    if (node->file && row)
        row_hold(tree->catalog, row);
    if (node->file && old)
        row_release(tree->catalog, old);
    row_unref(tree->catalog, old);
}

void node_move(struct tree *tree, struct node *node, struct entry *to)
{
    entry_ref(to);
    detach(tree, node);
    attach(node, to);
    entry_unref(tree->catalog, to);
}

void nodes_retire(const struct view *view, const struct entry *entry, enum node_state state)
{
    for (struct node *node = entry->observer_data; node; node = node->next)
        if (node->view == view && node->state != NODE_UNLINKED)
            node->state = (uint8_t)state;
}

void node_keep_meta(const struct node *node)
{
    if (node->state == NODE_LISTED && node->entry->kind == ENTRY_FILE)
        entry_set_meta(node->entry, node->meta);
}

uint64_t node_inode(const struct view *view, uint64_t inode)
{
    return inode * VIEW_TAGS + view->tag;
}

void held_release(struct held *held)
{
    GUARD(held->tree->lock);
    node_unref(held->tree, STEAL(held->node), 1);
    row_unref(held->tree->catalog, STEAL(held->row));
    entry_unref(held->tree->catalog, STEAL(held->entry));
}
