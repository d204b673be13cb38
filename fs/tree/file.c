/* Open files: opening, reading, changing and closing. save.c stores the changes. */
#include "tree/internal.h"

#include "base/clock.h"
#include "catalog/edit.h"

bool file_attach(struct tree *tree, struct node *node, struct error *err)
{
    if (!node->file) {
        node->file = allocated(malloc(sizeof *node->file), err);
        if (!node->file)
            return false;
        *node->file =
            (struct file){.lock = LOCK_INITIALIZER(RANK_FILE), .spool = spool_new(&tree->budget)};
        node_ref(node);
        if (node->row)
            row_hold(tree->catalog, node->row);
    }
    node->file->opens++;
    return true;
}

void file_detach(struct tree *tree, struct node *node)
{
    struct file *file = node->file;
    if (--file->opens)
        return;
    if (node_is_dirty(node))
        file_abandon(tree, node);
    if (node->row)
        row_release(tree->catalog, node->row);
    spool_clear(&file->spool);
    free(STEAL(node->file));
    node_unref(tree, node, 1);
}

void held_file_release(struct held *held)
{
    GUARD(held->tree->lock);
    if (held->node)
        file_detach(held->tree, STEAL(held->node));
}

struct node *file_borrow(struct node *node)
{
    if (!node || !node->file)
        return NULL;
    node->file->opens++;
    return node;
}

static struct row *row_of(struct tree *tree, const struct node *node)
{
    GUARD(tree->lock);
    return row_ref(node->row);
}

void reading_select(struct reading *reading, struct span whole, uint64_t offset, size_t size)
{
    struct span rest = span_skip(whole, offset < whole.size ? (size_t)offset : whole.size);
    reading->bytes = span_head(rest, size);
    reading->at_end = rest.size <= size;
}

void reading_release(struct reading *reading)
{
    if (reading->content)
        content_release(reading->tree->catalog, reading->content, reading->at_end);
    buffer_free(&reading->copy);
}

static bool read_object(struct tree *tree, struct row *row, uint64_t offset, size_t size,
                        struct reading *reading, struct error *err)
{
    reading->content = row_load(tree->catalog, row, err);
    if (reading->content)
        reading_select(reading, content_bytes(reading->content), offset, size);
    return reading->content != NULL;
}

static bool read_row(struct tree *tree, const struct node *node, uint64_t offset, size_t size,
                     struct reading *reading, struct error *err)
{
    *reading = (struct reading){.tree = tree};
    while (true) {
        AUTO(held_release) struct held held = {tree, .row = row_of(tree, node)};
        if (!held.row)
            return refuse(err, ESTALE);
        if ((node->view->read ? node->view->read : read_object)(tree, held.row, offset, size,
                                                                reading, err))
            return true;
        /* A rename moves the row from under the read. */
        GUARD(tree->lock);
        if (err->code != ESTALE || node->row == held.row)
            return false;
    }
}

static bool read_spool(struct tree *tree, const struct node *node, uint64_t offset, size_t size,
                       struct buffer *out, struct error *err)
{
    (void)tree;
    GUARD(&node->file->lock);
    return spool_read(&node->file->spool, offset, size, out, err);
}

bool tree_read(struct tree *tree, struct node *node, uint64_t offset, size_t size,
               struct reading *reading, struct error *err)
{
    AUTO(held_file_release) struct held open = {.tree = tree};
    file_reader *compute = NULL;
    {
        GUARD(tree->lock);
        if (node->file && node->file->spooled)
            open.node = file_borrow(node);
        if (node_is_computed(node))
            compute = node->view->computed->read;
        else if (offset == 0 && !open.node)
            ahead_note_read(tree, node);
    }
    if (!open.node && !compute)
        return read_row(tree, node, offset, size, reading, err);
    bool ok = (compute ? compute : read_spool)(tree, node, offset, size, &reading->copy, err);
    reading->bytes = buffer_span(&reading->copy);
    return ok;
}

/* Under the file's lock. Makes the spool the file, starting with the first `keep` bytes. */
static bool fill_spool(struct tree *tree, struct node *node, size_t keep, struct error *err)
{
    struct file *file = node->file;
    if (file->spooled)
        return true;
    AUTO(reading_release) struct reading reading = {.tree = tree};
    if (keep && (!read_row(tree, node, 0, keep, &reading, err) ||
                 !spool_write(&file->spool, 0, reading.bytes, err))) {
        spool_clear(&file->spool);
        return false;
    }
    GUARD(tree->lock);
    file->spooled = true;
    return true;
}

void file_rescue(struct tree *tree, struct node *node)
{
    AUTO(held_file_release) struct held open = {.tree = tree};
    {
        GUARD(tree->lock);
        if (node && row_is_user(node->row))
            open.node = file_borrow(node);
    }
    if (!open.node)
        return;
    GUARD(&node->file->lock);
    struct error ignored; /* The readers get ESTALE then, which is no reason to keep the name. */
    fill_spool(tree, node, OBJECT_MAX, &ignored);
}

/* Under the file's lock. `error` is that of a change that may have been made in part. */
static void note_change(struct tree *tree, struct node *node, int error, bool unfinished)
{
    GUARD(tree->lock);
    struct file *file = node->file;
    file->version++;
    file->unfinished = unfinished;
    file->write_error = error ? error : file->spool.size ? file->write_error : 0;
    node->size = (uint32_t)file->spool.size;
    node->meta.mtime = clock_wall();
    node_keep_meta(node);
}

static bool refuse_size(struct tree *tree, struct node *node, uint64_t offset, struct error *err)
{
    /* A writer that ran into the limit has more to write, so what it left is no whole kernel. */
    GUARD(tree->lock);
    node->file->unfinished |= offset <= node->size;
    return refuse(err, EFBIG);
}

bool tree_write(struct tree *tree, struct node *node, uint64_t offset, struct span *bytes,
                struct error *err)
{
    struct file *file = node->file;
    GUARD(&file->lock);
    if (offset >= OBJECT_MAX)
        return refuse_size(tree, node, offset, err);
    *bytes = span_head(*bytes, OBJECT_MAX - offset);
    if (!fill_spool(tree, node, OBJECT_MAX, err))
        return false;
    bool written = spool_write(&file->spool, offset, *bytes, err);
    note_change(tree, node, written ? 0 : err->code, file->unfinished && offset > 0);
    return written;
}

static bool resize(struct tree *tree, struct node *node, size_t size, struct error *err)
{
    struct file *file = node->file;
    GUARD(&file->lock);
    if (!fill_spool(tree, node, size, err))
        return false;
    bool hollow = size > 0 && (file->spool.size == 0 || file->unfinished);
    bool resized = spool_resize(&file->spool, size, err);
    note_change(tree, node, resized ? 0 : err->code, hollow);
    return resized;
}

static bool may_write(struct tree *tree, const struct node *node, struct error *err)
{
    const struct arch *arch;
    {
        GUARD(tree->lock);
        if (!view_is_writable(node->view) || entry_is_read_only(node->entry))
            return refuse(err, EROFS);
        /* The kernel looks the name up again, and the write goes to the file that has it now. */
        if (node->state == NODE_SUPERSEDED && !node->file)
            return refuse(err, ESTALE);
        arch = entry_arch(node->entry);
    }
    return edit_may_write(tree->catalog, arch, err);
}

bool tree_open(struct tree *tree, struct node *node, int flags, struct error *err)
{
    if (tree_is_writer(flags) && !may_write(tree, node, err))
        return false;
    AUTO(held_release) struct held held = {.tree = tree};
    {
        GUARD(tree->lock);
        if (!file_attach(tree, node, err))
            return false;
        while (node->being_pushed && tree_is_writer(flags))
            lock_wait(&tree->push_ended, tree->lock);
        held.row = node->file->spooled ? NULL : row_ref(node->row);
    }
    if (flags & O_TRUNC ? resize(tree, node, 0, err)
                        : !held.row || row_secure(tree->catalog, held.row, err))
        return true;
    GUARD(tree->lock);
    file_detach(tree, node);
    return false;
}

bool tree_close(struct tree *tree, struct node *node, int flags, struct error *err)
{
    /* mmap writes arrive after the last flush. What the writer knows to have failed stays undone.
     */
    lock_take(tree->lock);
    bool wanted = tree_is_writer(flags) && node->file->version != node->file->refused;
    lock_release(tree->lock);
    bool saved = !wanted || tree_flush(tree, node, false, err);
    GUARD(tree->lock);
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
        return resize(tree, node, size, err);
    if (!tree_open(tree, node, O_WRONLY, err))
        return false;
    bool stored = resize(tree, node, size, err) && tree_flush(tree, node, false, err);
    GUARD(tree->lock);
    file_detach(tree, node);
    return stored;
}
