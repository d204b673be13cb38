/* Stores an open file's changes as a row. */
#include "tree/access.h"
#include "tree/file.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "catalog/transaction.h"
#include "catalog/vet.h"
#include "catalog/watch.h"
#include "object/object.h"
#include "store/sqlite/writer.h"

/* A save needs its file in memory, so larger ones than this take turns. */
#define LARGE_FILE (4 * MIB)

/* One version of a file, ready for the database. */
struct snapshot {
    struct arch *arch;
    uint64_t version;
    struct blob blob;
    enum flaw flaw;
    struct gpu_name gpu;
    bool try_again;
};

static void snapshot_free(struct snapshot *snapshot)
{
    blob_free(&snapshot->blob);
}

static bool take_snapshot(struct tree *tree, struct file *file, bool by_hand,
                          struct snapshot *snapshot, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    {
        GUARD(&file->lock);
        lock_take(tree->lock);
        snapshot->version = file->version;
        snapshot->flaw = file->unfinished ? FLAW_CUT : FLAW_NONE;
        bool intact = !file->write_error || refuse(err, file->write_error);
        lock_release(tree->lock);
        if (!intact || !spool_read(&file->spool, 0, OBJECT_MAX, &bytes, err))
            return false;
    }
    if (snapshot->flaw == FLAW_NONE)
        snapshot->flaw = object_flaw(buffer_span(&bytes), snapshot->arch->name, &snapshot->gpu);
    return blob_encode(&bytes, by_hand, &snapshot->blob, err);
}

/* The node has the name from now on, also if another version took it meanwhile. */
static void publish(struct tree *tree, struct node *node, struct edit *edit, struct row *row,
                    uint64_t version)
{
    GUARD(tree->lock);
    bool listed = node->state == NODE_LISTED;
    nodes_retire(node->view, node->entry, NODE_SUPERSEDED);
    node->state = NODE_LISTED;
    node->file->saved = version;
    node_set_row(tree, node, row);
    edit_publish(edit, listed ? node->view : NULL);
    node_keep_meta(node);
    access_changed(tree, node->entry);
    /* Its own view needs telling too if the name changes hands, as when it hides cut-off bytes. */
    if (!listed || node->state != NODE_LISTED)
        node->view->announce(tree, node->view, node->entry, true, false);
}

static bool commit(struct tree *tree, struct node *node, struct snapshot *snapshot, bool durable,
                   int64_t deadline, struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(tree->catalog);
    if (!edit_begin(&edit, snapshot->arch, durable, deadline, err))
        return false;
    /* Only now is its place settled: renames and unlinks need the edit too. */
    struct key_hint hint = {0};
    {
        GUARD(tree->lock);
        if (node->state == NODE_UNLINKED || node->file->saved >= snapshot->version)
            return true;
        if (node->row && !row_key_hint(tree->catalog, node->row, &hint, err))
            return false;
        hint.args = node->file->args ? node->file->args : hint.args;
    }
    hint.flaw = snapshot->flaw;
    hint.gpu = snapshot->gpu;
    struct row *row = edit_put(&edit, node->entry, &snapshot->blob, &hint, err);
    if (!row || !edit_commit(&edit, err)) {
        snapshot->try_again = err->code == EIO && edit_db_was_replaced(&edit);
        return false;
    }
    publish(tree, node, &edit, row, snapshot->version);
    return true;
}

static void record_failure(struct tree *tree, struct node *node, uint64_t version,
                           struct error *err)
{
    GUARD(tree->lock);
    AUTO_BUFFER struct buffer path = {0};
    entry_path(node->entry, &path);
    if (error_has_reason(err))
        error_prefix(err, "%s", path.failed ? node->entry->name : path.data);
    node->file->refused = version;
    file_abandon(tree, node);
}

/* Compressing a large file takes seconds, which are wasted if the database stays locked. */
static bool await_database(struct tree *tree, struct arch *arch, int64_t deadline,
                           struct error *err)
{
    AUTO(edit_close) struct edit edit = edit_open(tree->catalog);
    return edit_begin(&edit, arch, false, deadline, err);
}

/* The node is open. Unless `only` is 0, no other version than that is stored. */
static bool save(struct tree *tree, struct node *node, uint64_t only, bool durable,
                 struct error *err)
{
    int64_t deadline = edit_deadline();
    AUTO(snapshot_free) struct snapshot snapshot = {0};
    bool large;
    struct entry *entry;
    {
        GUARD(tree->lock);
        if (!node_is_dirty(node) || node->state == NODE_UNLINKED)
            return true;
        snapshot.arch = entry_arch(node->entry);
        snapshot.version = node->file->version;
        large = node->size > LARGE_FILE;
        entry = entry_ref(node->entry);
    }
    AUTO(vetting_free) struct vetting vetting = vetting_begin(tree->catalog, entry);
    if (large && !lock_take_until(&tree->large_save, INT64_MAX, err))
        return false;
    AUTO(cleanup_lock) __attribute__((unused)) struct lock *turn = large ? &tree->large_save : NULL;
    do {
        snapshot_free(&snapshot);
        snapshot.try_again = false;
        if ((!large || await_database(tree, snapshot.arch, deadline, err)) &&
            take_snapshot(tree, node->file, node->view == tree->root->view, &snapshot, err) &&
            ((only && snapshot.version != only) ||
             commit(tree, node, &snapshot, durable, deadline, err))) {
            vetting_report(&vetting);
            return true;
        }
    } while (snapshot.try_again && clock_steady() < deadline);
    /* An interrupted save leaves the changes in place, and tree_close tries again. */
    if (err->code != EINTR)
        record_failure(tree, node, snapshot.version, err);
    return false;
}

/* Leaves every commit in the user databases' own files, so that they can be copied alone. */
static bool checkpoint(struct tree *tree, struct error *err)
{
    for (int64_t deadline = edit_deadline(); !catalog_checkpoint(tree->catalog);) {
        if (clock_steady() > deadline)
            return fail(err, EBUSY,
                        "cannot checkpoint the user databases" REMEDY
                        "end the programs that have them open");
        if (!interrupt_sleep(10 * MILLISECOND, err))
            return false;
    }
    return true;
}

static bool sync_database(struct tree *tree, const struct node *node, struct error *err)
{
    const struct arch *arch = node_arch(tree, node);
    if (!catalog_is_writable(tree->catalog))
        return true;
    if (!arch)
        return checkpoint(tree, err);
    AUTO(edit_close) struct edit edit = edit_open(tree->catalog);
    return edit_sync(&edit, arch, err);
}

bool tree_flush(struct tree *tree, struct node *node, bool durable, struct error *err)
{
    AUTO(held_file_release) struct held open = {.tree = tree};
    lock_take(tree->lock);
    open.node = file_borrow(node);
    lock_release(tree->lock);
    AWAIT_INVALIDATIONS(tree);
    /* An earlier close, or another thread, may have committed these bytes without a sync. */
    return (!open.node || save(tree, node, 0, durable, err)) &&
           (!durable || sync_database(tree, node, err));
}

bool tree_close(struct tree *tree, struct node *node, int flags, struct error *err)
{
    /*
     * mmap writes arrive after the last flush. A save that was refused is not tried again. Linux
     * sends RELEASE in the background, so the next writer may be halfway through by now.
     */
    lock_take(tree->lock);
    uint64_t version = node->file->version;
    bool wanted = tree_is_writer(flags) && --node->file->writers == 0 && version &&
                  version != node->file->refused;
    lock_release(tree->lock);
    AWAIT_INVALIDATIONS(tree);
    bool saved = !wanted || save(tree, node, version, false, err);
    if (!saved && err->code == EINTR) {
        error_set(err, EINTR, NULL, "not stored: a signal ended the wait for a lock");
        record_failure(tree, node, 0, err);
    }
    file_detach(tree, node);
    return saved;
}

bool tree_truncate(struct tree *tree, struct node *node, uint64_t size, bool is_open,
                   struct error *err)
{
    if (node->is_directory)
        return refuse(err, EISDIR);
    if (size > OBJECT_MAX)
        return refuse(err, EFBIG);
    if (is_open)
        return file_resize(tree, node, size, err);
    if (!tree_open(tree, node, O_WRONLY, err))
        return false;
    bool stored = file_resize(tree, node, size, err) && tree_flush(tree, node, false, err);
    struct error ignored; /* The flush has met it. */
    tree_close(tree, node, O_WRONLY, &ignored);
    return stored;
}
