#include "tree/file.h"
#include "tree/access.h"

#include "base/clock.h"
#include "catalog/transaction.h"

bool file_attach(struct tree *tree, struct node *node, struct error *err)
{
    if (!node->file) {
        node->file = allocated(malloc(sizeof *node->file), err);
        if (!node->file)
            return false;
        *node->file =
            (struct file){.lock = LOCK_INITIALIZER(RANK_FILE), .spool = {tree->catalog, .fd = -1}};
        node_ref(node);
        if (node->row)
            row_hold(tree->catalog, node->row);
    }
    node->file->opens++;
    return true;
}

void file_abandon(struct tree *tree, struct node *node)
{
    if (node->state != NODE_LISTED)
        return;
    node->state = NODE_SUPERSEDED;
    entry_abandon_file(tree->catalog, node->entry);
    /* A failed save must not open a private file's old bytes to others. */
    if (tree->config.shared && row_is_user(node->entry->rows)) {
        struct meta meta = node->entry->meta;
        meta.mode = node->meta.mode;
        meta.owner = node->meta.owner;
        entry_set_meta(node->entry, meta);
        access_changed(tree, node->entry);
    }
    node->view->announce(tree, node->view, node->entry, true, false);
}

/* Returns the file if that was its last open. */
static struct file *count_close(struct tree *tree, struct node *node)
{
    GUARD(tree->lock);
    if (--node->file->opens)
        return NULL;
    if (node_is_dirty(node))
        file_abandon(tree, node);
    if (node->row)
        row_release(tree->catalog, node->row);
    args_unref(tree->catalog, node->file->args);
    struct file *file = STEAL(node->file);
    node_unref(tree, node, 1);
    return file;
}

void file_detach(struct tree *tree, struct node *node)
{
    AUTO_FREE struct file *file = count_close(tree, node);
    if (file)
        spool_clear(&file->spool);
}

void held_file_release(struct held *held)
{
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

void reading_select(struct reading *reading, struct span whole)
{
    struct span rest =
        span_skip(whole, reading->offset < whole.size ? reading->offset : whole.size);
    reading->bytes = span_head(rest, reading->size);
    reading->at_end = rest.size <= reading->size;
}

void reading_release(struct reading *reading)
{
    if (reading->content)
        content_release(reading->tree->catalog, STEAL(reading->content), reading->at_end);
    buffer_free(&reading->copy);
}

/* A rename moves the node to another row, also during a read. */
static struct row *row_of_node(void *context)
{
    return ((struct reading *)context)->node->row;
}

static bool read_part(void *context, struct row *row, struct error *err)
{
    struct reading *reading = context;
    reading_release(reading);
    reading->content = row_load(reading->tree->catalog, row, err);
    if (!reading->content)
        return false;
    reading_select(reading, content_bytes(reading->content));
    return !reading->node->view->read || reading->node->view->read(row, reading, err);
}

static bool read_row(struct reading *reading, struct error *err)
{
    GUARD(reading->tree->lock);
    return reading->node->row
               ? row_read_current(reading->tree->catalog, row_of_node, read_part, reading, err)
               : refuse(err, ESTALE);
}

bool tree_read(struct tree *tree, struct node *node, uint64_t offset, size_t size,
               struct reading *reading, struct error *err)
{
    *reading = (struct reading){tree, node, offset, .size = size};
    AUTO(held_file_release) struct held open = {.tree = tree};
    lock_take(tree->lock);
    if (node->file && node->file->spooled)
        open.node = file_borrow(node);
    else if (offset == 0)
        readahead_on_read(tree, node);
    lock_release(tree->lock);
    bool ok;
    if (open.node) {
        GUARD(&node->file->lock);
        ok = spool_read(&node->file->spool, offset, size, &reading->copy, err);
    } else if (node_is_computed(node)) {
        ok = node->view->compute(node, offset, size, &reading->copy, err);
        if (ok && reading->copy.size > size) {
            readahead_push(tree, node, offset + size, span_skip(buffer_span(&reading->copy), size));
            buffer_resize(&reading->copy, size);
        }
    } else {
        return read_row(reading, err);
    }
    reading->bytes = buffer_span(&reading->copy);
    return ok;
}

/* Under the file's lock. Makes the spool the file, starting with the first `keep` bytes. */
static bool fill_spool(struct tree *tree, struct node *node, size_t keep, struct error *err)
{
    struct file *file = node->file;
    if (file->spooled)
        return true;
    AUTO(reading_release) struct reading reading = {tree, node, .size = keep};
    if (keep && (!read_row(&reading, err) || !spool_write(&file->spool, 0, reading.bytes, err))) {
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
static void record_change(struct tree *tree, struct node *node, int error, bool unfinished)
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
    record_change(tree, node, written ? 0 : err->code, file->unfinished && offset > 0);
    return written;
}

bool file_resize(struct tree *tree, struct node *node, size_t size, struct error *err)
{
    struct file *file = node->file;
    GUARD(&file->lock);
    if (!fill_spool(tree, node, size, err))
        return false;
    bool unfilled = size > 0 && (file->spool.size == 0 || file->unfinished);
    bool resized = spool_resize(&file->spool, size, err);
    record_change(tree, node, resized ? 0 : err->code, unfilled);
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
        node->file->writers += tree_is_writer(flags);
        while (node->being_pushed && tree_is_writer(flags))
            lock_wait(&tree->push_ended, tree->lock);
        held.row = node->file->spooled ? NULL : row_ref(node->row);
    }
    if (flags & O_TRUNC ? file_resize(tree, node, 0, err)
                        : !held.row || row_prepare(tree->catalog, held.row, err))
        return true;
    lock_take(tree->lock);
    node->file->writers -= tree_is_writer(flags);
    lock_release(tree->lock);
    file_detach(tree, node);
    return false;
}
