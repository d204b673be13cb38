/*
 * Keeps nodes in step with the catalog, and tells whoever caches our answers. The kernel may hold
 * a directory's lock while it waits for one of our replies, so notices leave from their own thread.
 */
#include "tree/internal.h"

#include "base/clock.h"

/* A change waits so long for its notices; no longer, as the kernel may be waiting for it in turn.
 */
#define SEND_WAIT (100 * MILLISECOND)

struct notice {
    STAILQ_ENTRY(notice) in_queue;
    struct node *node; /* with a reference */
    char name[];       /* empty for the node itself */
};

static const struct view *const views[] = {&main_view, &elf_view, &miopen_view, &cache_view,
                                           &db_view};

static bool enqueue(struct tree *tree, struct node *node, const char *name)
{
    if (tree->notices_stopped)
        return false;
    size_t size = strlen(name) + 1;
    struct notice *notice = malloc(sizeof *notice + size);
    pthread_cond_signal(&tree->notice_queued);
    if (!notice) {
        tree->lost_a_notice = true;
        return false;
    }
    notice->node = node_ref(node);
    memcpy(notice->name, name, size);
    STAILQ_INSERT_TAIL(&tree->notices, notice, in_queue);
    tree->notices_queued++;
    return true;
}

void notice_node(struct tree *tree, struct node *node)
{
    if (!node->has_notice)
        node->has_notice = enqueue(tree, node, "");
}

void notice_name(struct tree *tree, struct node *directory, const char *name)
{
    enqueue(tree, directory, name);
}

/* Returns whether the name now leads to another file than it did. */
static bool view_follow(struct tree *tree, const struct view *view, const struct entry *entry)
{
    struct node *node = node_at(view, entry, false);
    if (!node || node_is_computed(node))
        return false;
    /* Unsaved changes keep the name: they are the newest. */
    if (entry->kind == ENTRY_FILE && node_is_dirty(node))
        return false;
    struct row *row = view_row(view, entry);
    if (!row || !row_same_content(node->row, row)) {
        node->state = NODE_SUPERSEDED;
        return true;
    }
    node_set_row(tree, node, row);
    return false;
}

static void observe(void *context, struct entry *entry)
{
    struct tree *tree = context;
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (views[i]->announce)
            views[i]->announce(tree, entry, view_follow(tree, views[i], entry));
}

void notices_init(struct tree *tree)
{
    STAILQ_INIT(&tree->notices);
    catalog_observe(tree->catalog, observe, tree);
}

static struct notice *dequeue(struct tree *tree)
{
    struct notice *notice = STAILQ_FIRST(&tree->notices);
    if (!notice)
        return NULL;
    STAILQ_REMOVE_HEAD(&tree->notices, in_queue);
    if (!notice->name[0])
        notice->node->has_notice = false;
    return notice;
}

static void finish(struct tree *tree, struct notice *notice)
{
    node_unref(tree, notice->node, 1);
    free(notice);
    tree->notices_sent++;
    pthread_cond_broadcast(&tree->notice_sent);
}

void notices_free(struct tree *tree)
{
    for (struct notice *notice; (notice = dequeue(tree));)
        finish(tree, notice);
}

/* Makes up for notices that there was no memory for: everything below the root is void. */
static void void_everything(struct tree *tree)
{
    tree->lost_a_notice = false;
    const struct serial_list *archs = &tree->root->entry->folder->children;
    for (const struct entry *arch = serial_list_after(archs, 0); arch;
         arch = serial_list_after(archs, arch->serial))
        notice_name(tree, tree->root, arch->name);
    for (size_t i = 0; i < COUNT_OF(views); i++)
        if (views[i]->root_name)
            notice_name(tree, tree->root, views[i]->root_name);
    notice_node(tree, tree->root);
}

void tree_send_notices(struct tree *tree, tree_listener *listener, void *context)
{
    GUARD(tree->lock);
    while (!tree->notices_stopped) {
        struct notice *notice = dequeue(tree);
        if (!notice && !tree->lost_a_notice) {
            lock_wait(&tree->notice_queued, tree->lock);
            continue;
        }
        lock_release(tree->lock);
        if (notice)
            listener(context, notice->node, notice->name[0] ? notice->name : NULL);
        else
            clock_sleep(SEND_WAIT);
        lock_take(tree->lock);
        if (notice)
            finish(tree, notice);
        else
            void_everything(tree);
    }
}

void tree_stop_notices(struct tree *tree)
{
    GUARD(tree->lock);
    tree->notices_stopped = true;
    pthread_cond_signal(&tree->notice_queued);
}

uint64_t change_begin(struct tree *tree, const struct view *view)
{
    tree->actor = view;
    return tree->notices_queued;
}

uint64_t change_end(struct tree *tree, uint64_t mark)
{
    tree->actor = NULL;
    return tree->notices_queued == mark ? 0 : tree->notices_queued;
}

void notices_await(struct tree *tree, uint64_t count)
{
    if (count == 0)
        return;
    int64_t deadline = clock_steady() + SEND_WAIT;
    GUARD(tree->lock);
    while (tree->notices_sent < count && !tree->notices_stopped &&
           lock_wait_until(&tree->notice_sent, tree->lock, deadline))
        continue;
}
