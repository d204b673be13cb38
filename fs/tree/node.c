#include "tree/node.h"

#include "base/clock.h"

static void attach(struct node *node, struct entry *entry)
{
    node->entry = entry_ref(entry);
    node->next = entry->observer_data;
    entry->observer_data = node;
}

static void detach(struct tree *tree, struct node *node)
{
    struct node *earlier = node->entry->observer_data;
    if (earlier == node)
        node->entry->observer_data = node->next;
    else {
        while (earlier->next != node)
            earlier = earlier->next;
        earlier->next = node->next;
    }
    entry_unref(tree->catalog, node->entry);
}

struct node *node_new(const struct view *view, struct entry *entry, bool is_directory,
                      struct error *err)
{
    size_t size = view->computed && !is_directory ? view->computed->node_size : sizeof(struct node);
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
    if (node_is_computed(node))
        node->view->computed->release(node);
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

void node_stat(const struct tree *tree, const struct node *node, struct stat *stat)
{
    const struct entry *entry = node->entry;
    const struct meta *meta = node->is_directory ? &entry->meta : &node->meta;
    mode_t mode = view_is_writable(node->view) && !entry_is_read_only(entry) ? meta->mode
                                                                             : meta->mode & 0555U;
    bool is_main = node->view == tree->root->view;
    /* One link tells `find` that the subdirectories have not been counted. */
    nlink_t links = node->is_directory && is_main ? 2 + entry->folder->subfolders : 1;
    /* A directory can change in a view while its entry does not. */
    int64_t mtime = node->is_directory && !is_main ? node->meta.mtime : meta->mtime;
    off_t size = node_is_computed(node) ? (off_t)node->view->computed->size(node) : node->size;
    *stat = (struct stat){
        .st_ino = node_inode(node->view, meta->inode),
        .st_mode = (node->is_directory ? S_IFDIR : S_IFREG) | mode,
        .st_nlink = node->state == NODE_UNLINKED ? 0 : links,
        .st_uid = tree->config.uid,
        .st_gid = tree->config.gid,
        .st_size = size,
        .st_blocks = (size + 511) / 512,
        .st_atim = clock_to_timespec(meta->atime),
        .st_mtim = clock_to_timespec(mtime),
        .st_ctim = clock_to_timespec(mtime),
    };
}

void held_release(struct held *held)
{
    GUARD(held->tree->lock);
    node_unref(held->tree, STEAL(held->node), 1);
    row_unref(held->tree->catalog, STEAL(held->row));
    entry_unref(held->tree->catalog, STEAL(held->entry));
}
