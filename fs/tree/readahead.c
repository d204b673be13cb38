/*
 * Decodes ahead of a program that reads a directory's files in order, on the other cores, and
 * pushes the bytes into the kernel's page cache so that the program need not ask for them.
 *
 * Such reads never reach us, so every so often a file is decoded but not pushed. When it is asked
 * for, the reader has come that far, and the window moves on.
 */
#include "tree/file.h"

#include "base/clock.h"
#include "base/thread.h"

#include <sched.h>

/*
 * A push waits for pages that another read has locked, and that read may wait for one of the 12
 * slots that FUSE has for reads. So those that push must never hold them all.
 */
#define PUSHING_READS_MAX 4

#define WALKS 4
#define WORKERS_MAX 8
#define WINDOW_MIN 4U
#define WINDOW_MAX 64U
#define FILE_MAX MIB /* Larger files are left to the kernel's own read-ahead. */

/* A walk that moves on to the next directory within this time keeps its pace. */
#define WALK_PAUSE (100 * MILLISECOND)

/* One reader's way through one directory. Places are the entries' serial numbers. */
struct reader_walk {
    struct entry *directory; /* with a reference; NULL if the walk is unused */
    uint64_t read;           /* the last file that the reader asked for */
    uint64_t taken;          /* the last one that a worker took */
    unsigned ahead;          /* how many were taken after `read` */
    unsigned window;         /* how many may be; 0 until the reader is seen to go in order */
    unsigned since_marker;
    int64_t read_at;
};

struct ahead {
    struct tree *tree;
    tree_pusher *push;
    void *context;
    pthread_t workers[WORKERS_MAX];
    unsigned worker_count;
    pthread_cond_t has_work;
    struct reader_walk walks[WALKS];
};

static struct entry *next_file(const struct reader_walk *walk, uint64_t after)
{
    struct serial_list_walk children =
        serial_list_walk_after(&walk->directory->folder->children, after);
    struct entry *entry = serial_list_next(&children);
    while (entry && (entry->kind != ENTRY_FILE || !entry->rows))
        entry = serial_list_next(&children);
    return entry;
}

static struct entry *take_job(struct ahead *ahead, struct reader_walk **owner, bool *is_marker)
{
    for (struct reader_walk *walk = ahead->walks; walk < ahead->walks + WALKS; walk++) {
        struct entry *entry = walk->ahead < walk->window ? next_file(walk, walk->taken) : NULL;
        if (!entry)
            continue;
        walk->taken = entry->serial;
        walk->ahead++;
        /* The last file is one too, to learn that the reader finished. */
        *is_marker = ++walk->since_marker >= walk->window / 2 || !next_file(walk, entry->serial);
        walk->since_marker = *is_marker ? 0 : walk->since_marker;
        *owner = walk;
        ahead->tree->prefetched++;
        return entry;
    }
    return NULL;
}

/* The node to push to, unless the kernel has none, a writer may have, or the reader is there. */
static struct node *claim_node(const struct tree *tree, const struct reader_walk *walk,
                               const struct row *row)
{
    const struct entry *entry = row->entry;
    struct node *node = node_at(tree->root->view, entry, false);
    if (!node || node->row != row || node->file || node->being_pushed ||
        walk->directory != entry->parent || entry->serial <= walk->read)
        return NULL;
    node->being_pushed = true;
    return node_ref(node);
}

static void prefetch(struct ahead *ahead, const struct reader_walk *walk, struct row *row,
                     bool is_marker)
{
    struct tree *tree = ahead->tree;
    struct content *content = row_load_ahead(tree->catalog, row, FILE_MAX);
    if (!content)
        return;
    lock_take(tree->lock);
    struct node *node = is_marker ? NULL : claim_node(tree, walk, row);
    lock_release(tree->lock);
    bool pushed = node && ahead->push(ahead->context, node, 0, content_bytes(content));
    content_release(tree->catalog, content, pushed);
    if (!node)
        return;
    GUARD(tree->lock);
    node->being_pushed = false;
    tree->pushed += pushed;
    pthread_cond_broadcast(&tree->push_ended);
    node_unref(tree, node, 1);
}

static void *work(void *context)
{
    struct ahead *ahead = context;
    struct tree *tree = ahead->tree;
    /* It must not take the core from a reader as it wakes. Not nice(2): readers wait for it too. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    GUARD(tree->lock);
    while (tree->ahead) {
        struct reader_walk *walk;
        bool is_marker;
        const struct entry *entry = take_job(ahead, &walk, &is_marker);
        if (!entry) {
            lock_wait(&ahead->has_work, tree->lock);
            continue;
        }
        struct row *row = row_ref(entry->rows);
        lock_release(tree->lock);
        prefetch(ahead, walk, row, is_marker);
        lock_take(tree->lock);
        row_unref(tree->catalog, row);
    }
    return NULL;
}

static void wake_workers(struct ahead *ahead)
{
    struct error ignored; /* Fewer threads, or none, only make it slower. */
    if (ahead->worker_count == 0) {
        unsigned cores = thread_count_cores();
        while (ahead->worker_count < cores && ahead->worker_count < WORKERS_MAX &&
               thread_start(&ahead->workers[ahead->worker_count], "ahead", work, ahead, &ignored))
            ahead->worker_count++;
    }
    pthread_cond_broadcast(&ahead->has_work);
}

static void restart(struct tree *tree, struct reader_walk *walk, struct entry *directory)
{
    tree->prefetched_wasted += walk->ahead;
    struct entry *old = walk->directory;
    *walk = (struct reader_walk){.directory = directory ? entry_ref(directory) : NULL};
    entry_unref(tree->catalog, old);
}

/* The directory's walk, or else the one that was used longest ago, made over to it. */
static struct reader_walk *walk_in(struct ahead *ahead, struct entry *directory)
{
    struct reader_walk *oldest = ahead->walks;
    struct reader_walk *newest = ahead->walks;
    for (struct reader_walk *walk = ahead->walks; walk < ahead->walks + WALKS; walk++) {
        if (walk->directory == directory)
            return walk;
        oldest = walk->read_at < oldest->read_at ? walk : oldest;
        newest = walk->read_at > newest->read_at ? walk : newest;
    }
    bool finished = newest->window && !next_file(newest, newest->read);
    unsigned window =
        finished && clock_steady() - newest->read_at < WALK_PAUSE ? newest->window : 0;
    restart(ahead->tree, oldest, directory);
    oldest->window = window;
    return oldest;
}

/* How many files on from the last read it is, or 0 if that is not within what was expected. */
static unsigned steps_to(const struct reader_walk *walk, const struct entry *target)
{
    const struct entry *entry = next_file(walk, walk->read);
    for (unsigned steps = 1; entry && steps <= walk->ahead + 1; steps++) {
        if (entry == target)
            return steps;
        entry = next_file(walk, entry->serial);
    }
    return 0;
}

void readahead_on_read(struct tree *tree, const struct node *node)
{
    struct ahead *ahead = tree->ahead;
    if (!ahead || node->view != tree->root->view)
        return;
    const struct entry *entry = node->entry;
    struct reader_walk *walk = walk_in(ahead, entry->parent);
    if (entry->serial == walk->read)
        return;
    unsigned steps = steps_to(walk, entry);
    if (steps == 0)
        restart(tree, walk, entry->parent);
    else if (walk->read) /* One file alone says nothing about order. */
        walk->window = !walk->window ? WINDOW_MIN
                                     : (walk->window < WINDOW_MAX ? 2 * walk->window : WINDOW_MAX);
    unsigned used = steps < walk->ahead ? steps : walk->ahead;
    tree->prefetched_used += used;
    walk->ahead -= used;
    walk->read = entry->serial;
    walk->taken = walk->taken > walk->read ? walk->taken : walk->read;
    walk->read_at = clock_steady();
    if (walk->window)
        wake_workers(ahead);
}

bool tree_start_reading_ahead(struct tree *tree, tree_pusher *push, void *context,
                              struct error *err)
{
    struct ahead *ahead = allocated(malloc(sizeof *ahead), err);
    if (!ahead)
        return false;
    *ahead = (struct ahead){tree, push, context, .has_work = PTHREAD_COND_INITIALIZER};
    GUARD(tree->lock);
    tree->ahead = ahead;
    return true;
}

void tree_stop_reading_ahead(struct tree *tree)
{
    lock_take(tree->lock);
    AUTO_FREE struct ahead *ahead = STEAL(tree->ahead);
    lock_release(tree->lock);
    if (!ahead)
        return;
    pthread_cond_broadcast(&ahead->has_work);
    for (unsigned i = 0; i < ahead->worker_count; i++)
        pthread_join(ahead->workers[i], NULL);
    GUARD(tree->lock);
    for (size_t i = 0; i < WALKS; i++)
        restart(tree, &ahead->walks[i], NULL);
}

void readahead_push(struct tree *tree, struct node *node, uint64_t offset, struct span bytes)
{
    GUARD(tree->lock);
    if (!tree->ahead || tree->pushing_reads == PUSHING_READS_MAX)
        return;
    tree_pusher *push = tree->ahead->push;
    void *context = tree->ahead->context;
    tree->pushing_reads++;
    lock_release(tree->lock);
    (void)push(context, node, offset, bytes);
    lock_take(tree->lock);
    tree->pushing_reads--;
}
