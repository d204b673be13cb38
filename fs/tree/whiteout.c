#include "tree/whiteout.h"

#include "base/clock.h"

struct whiteout {
    TAILQ_ENTRY(whiteout) in_tree;
    struct entry *entry; /* with a reference */
    pid_t thread;
    int64_t expiry;
};

static void drop(struct tree *tree, struct whiteout *whiteout)
{
    TAILQ_REMOVE(&tree->whiteouts, whiteout, in_tree);
    whiteout->entry->whiteouts--;
    entry_unref(tree->catalog, whiteout->entry);
    free(whiteout);
}

static void drop_expired(struct tree *tree, int64_t now)
{
    for (struct whiteout *whiteout = TAILQ_FIRST(&tree->whiteouts), *next;
         whiteout && whiteout->expiry <= now; whiteout = next) {
        next = TAILQ_NEXT(whiteout, in_tree);
        drop(tree, whiteout);
    }
}

static struct whiteout *find(struct tree *tree, const struct entry *entry, pid_t thread)
{
    if (!entry->whiteouts)
        return NULL;
    drop_expired(tree, clock_steady());
    struct whiteout *whiteout =
        entry->whiteouts ? TAILQ_LAST(&tree->whiteouts, whiteout_list) : NULL;
    while (whiteout && (whiteout->entry != entry || whiteout->thread != thread))
        whiteout = TAILQ_PREV(whiteout, whiteout_list, in_tree);
    return whiteout;
}

void whiteout_add(struct tree *tree, struct entry *entry, pid_t thread)
{
    int64_t now = clock_steady();
    drop_expired(tree, now);
    struct whiteout *whiteout = entry->whiteouts < UINT16_MAX ? malloc(sizeof *whiteout) : NULL;
    if (!whiteout)
        return; /* The thread sees the kernel again at once, as all others do. */
    *whiteout =
        (struct whiteout){.entry = entry_ref(entry), .thread = thread, .expiry = now + SECOND};
    entry->whiteouts++;
    TAILQ_INSERT_TAIL(&tree->whiteouts, whiteout, in_tree);
}

bool whiteout_hides(struct tree *tree, const struct entry *entry, pid_t thread)
{
    return find(tree, entry, thread) != NULL;
}

void whiteout_remove(struct tree *tree, const struct entry *entry, pid_t thread)
{
    struct whiteout *whiteout = find(tree, entry, thread);
    if (whiteout)
        drop(tree, whiteout);
}

void whiteouts_free(struct tree *tree)
{
    drop_expired(tree, INT64_MAX);
}
