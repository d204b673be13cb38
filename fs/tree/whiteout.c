/*
 * A system kernel cannot be unlinked, yet `install`, `mv` and `tar` unlink a name and then insist
 * on creating it. So the name is hidden from the unlinking thread, and only from it, for a second.
 */
#include "tree/internal.h"

#include "base/clock.h"

struct veil {
    TAILQ_ENTRY(veil) in_tree;
    struct entry *entry; /* with a reference */
    pid_t thread;
    int64_t expiry;
};

static void drop(struct tree *tree, struct veil *veil)
{
    TAILQ_REMOVE(&tree->veils, veil, in_tree);
    veil->entry->veils--;
    entry_unref(tree->catalog, veil->entry);
    free(veil);
}

static void drop_expired(struct tree *tree, int64_t now)
{
    for (struct veil *veil = TAILQ_FIRST(&tree->veils), *next; veil && veil->expiry <= now;
         veil = next) {
        next = TAILQ_NEXT(veil, in_tree);
        drop(tree, veil);
    }
}

static struct veil *find(struct tree *tree, const struct entry *entry, pid_t thread)
{
    if (!entry->veils)
        return NULL;
    drop_expired(tree, clock_steady());
    struct veil *veil = entry->veils ? TAILQ_LAST(&tree->veils, veil_list) : NULL;
    while (veil && (veil->entry != entry || veil->thread != thread))
        veil = TAILQ_PREV(veil, veil_list, in_tree);
    return veil;
}

void veil_draw(struct tree *tree, struct entry *entry, pid_t thread)
{
    int64_t now = clock_steady();
    drop_expired(tree, now);
    struct veil *veil = entry->veils < UINT16_MAX ? malloc(sizeof *veil) : NULL;
    if (!veil)
        return; /* The thread sees the kernel again at once, as all others do. */
    *veil = (struct veil){.entry = entry_ref(entry), .thread = thread, .expiry = now + SECOND};
    entry->veils++;
    TAILQ_INSERT_TAIL(&tree->veils, veil, in_tree);
}

bool veil_hides(struct tree *tree, const struct entry *entry, pid_t thread)
{
    return find(tree, entry, thread) != NULL;
}

void veil_lift(struct tree *tree, const struct entry *entry, pid_t thread)
{
    struct veil *veil = find(tree, entry, thread);
    if (veil)
        drop(tree, veil);
}

void veils_free(struct tree *tree)
{
    drop_expired(tree, INT64_MAX);
}
