#include "tree/invalidate.h"

#include "base/clock.h"

/* A change waits no longer for its invalidations, as the kernel may be waiting for it in turn. */
#define SEND_WAIT (100 * MILLISECOND)

struct invalidation {
    STAILQ_ENTRY(invalidation) in_queue;
    struct node *node; /* with a reference */
    char name[];       /* empty for the node itself */
};

/* What `invalidations.queued` was after this thread's last one, or 0. */
static _Thread_local uint64_t own_last;

static bool enqueue(struct tree *tree, struct node *node, const char *name)
{
    if (tree->invalidations.stopped)
        return false;
    size_t size = strlen(name) + 1;
    struct invalidation *item = malloc(sizeof *item + size);
    pthread_cond_signal(&tree->invalidations.has_work);
    if (!item) {
        tree->invalidations.lost_one = true;
        return false;
    }
    item->node = node_ref(node);
    memcpy(item->name, name, size);
    STAILQ_INSERT_TAIL(&tree->invalidations.queue, item, in_queue);
    own_last = ++tree->invalidations.queued;
    return true;
}

void invalidate_node(struct tree *tree, struct node *node)
{
    if (!node->invalidation_queued)
        node->invalidation_queued = enqueue(tree, node, "");
}

void invalidate_name(struct tree *tree, struct node *directory, const char *name)
{
    enqueue(tree, directory, name);
}

/* Without a listener it is only dropped. False if the queue is empty. */
static bool send_next(struct tree *tree, tree_listener *listener, void *context)
{
    AUTO_FREE struct invalidation *item = STAILQ_FIRST(&tree->invalidations.queue);
    if (!item)
        return false;
    STAILQ_REMOVE_HEAD(&tree->invalidations.queue, in_queue);
    if (!item->name[0])
        item->node->invalidation_queued = false;
    if (listener) {
        lock_release(tree->lock);
        listener(context, item->node, item->name[0] ? item->name : NULL, item->node->is_directory);
        lock_take(tree->lock);
    }
    node_unref(tree, item->node, 1);
    tree->invalidations.sent++;
    pthread_cond_broadcast(&tree->invalidations.progressed);
    return true;
}

void invalidations_free(struct tree *tree)
{
    while (send_next(tree, NULL, NULL))
        continue;
}

/* Makes up for invalidations that there was no memory for, after a pause to let some be freed. */
static void invalidate_everything(struct tree *tree)
{
    lock_wait_until(&tree->invalidations.progressed, tree->lock, clock_steady() + SEND_WAIT);
    tree->invalidations.lost_one = false;
    struct serial_list_walk archs = serial_list_walk_after(&tree->root->entry->folder->children, 0);
    for (const struct entry *arch; (arch = serial_list_next(&archs));)
        invalidate_name(tree, tree->root, arch->name);
    for (const struct node *top = tree->root->entry->observer_data; top; top = top->next)
        if (top->view->root_name)
            invalidate_name(tree, tree->root, top->view->root_name);
    invalidate_node(tree, tree->root);
}

void tree_send_invalidations(struct tree *tree, tree_listener *listener, void *context)
{
    GUARD(tree->lock);
    while (!tree->invalidations.stopped) {
        if (send_next(tree, listener, context))
            continue;
        if (tree->invalidations.lost_one)
            invalidate_everything(tree);
        else
            lock_wait(&tree->invalidations.has_work, tree->lock);
    }
}

void tree_stop_invalidations(struct tree *tree)
{
    GUARD(tree->lock);
    tree->invalidations.stopped = true;
    pthread_cond_signal(&tree->invalidations.has_work);
}

struct tree *invalidations_track(struct tree *tree)
{
    own_last = 0;
    return tree;
}

void invalidations_await(struct tree *const *awaited)
{
    struct tree *tree = *awaited;
    if (own_last == 0)
        return;
    int64_t deadline = clock_steady() + SEND_WAIT;
    GUARD(tree->lock);
    while (tree->invalidations.sent < own_last && !tree->invalidations.stopped &&
           lock_wait_until(&tree->invalidations.progressed, tree->lock, deadline))
        continue;
    own_last = 0;
}
