/* Requests on open files. */
#include "mount/request.h"

#include "base/interrupt.h"
#include "base/log.h"

static void describe_open(struct fuse_file_info *info)
{
    info->fh = (uint64_t)info->flags; /* fcntl(2) can change the flags that later requests carry. */
    info->keep_cache = 1;
#if FUSE_MINOR_VERSION >= 11 /* Before that, a reader's close costs one more request. */
    info->noflush = !tree_is_writer(info->flags);
#endif
}

static void close_file(struct tree *tree, struct node *node, const struct fuse_file_info *info)
{
    struct error err;
    interrupt_watch(NULL, NULL); /* The request has had its reply, and is gone. */
    if (!tree_close(tree, node, (int)info->fh, &err))
        log_error(&err);
}

static void on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct tree *tree = request_tree(req);
    struct node *node = request_node(req, id);
    struct error err;
    describe_open(info);
    if (request_server(req)->skips_open)
        fuse_reply_err(req, ENOSYS); /* The kernel then opens files by itself. */
    else if (!tree_open(tree, node, info->flags, &err))
        reply_status(req, false, &err);
    else if (fuse_reply_open(req, info) != 0)
        close_file(tree, node, info);
}

static void on_create(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode,
                      struct fuse_file_info *info)
{
    struct tree *tree = request_tree(req);
    struct name name = request_name(req, parent, text);
    struct found found;
    struct error err;
    describe_open(info);
    if (!tree_create(tree, &name, mode, info->flags, &found, &err)) {
        reply_status(req, false, &err);
        return;
    }
    struct fuse_entry_param entry = reply_entry_of(&found);
    if (fuse_reply_create(req, &entry, info) != 0) {
        close_file(tree, found.node, info);
        tree_forget(tree, found.node, 1);
    }
}

static void on_read(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    (void)info;
    AUTO(reading_release) struct reading reading = {0};
    struct error err;
    if (tree_read(request_tree(req), request_node(req, id), (uint64_t)offset, size, &reading, &err))
        fuse_reply_buf(req, reading.bytes.data, reading.bytes.size);
    else
        reply_status(req, false, &err);
}

static void on_write(fuse_req_t req, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    (void)info;
    struct span bytes = {data, size};
    struct error err;
    if (tree_write(request_tree(req), request_node(req, id), (uint64_t)offset, &bytes, &err))
        fuse_reply_write(req, bytes.size);
    else
        reply_status(req, false, &err);
}

static void on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct error err;
    bool ok = request_server(req)->skips_open
                  ? refuse(&err, ENOSYS)
                  : !tree_is_writer((int)info->fh) ||
                        tree_flush(request_tree(req), request_node(req, id), false, &err);
    reply_status(req, ok, &err);
}

/* The reply goes first: a dozen unanswered RELEASEs would hold up the kernel's read-ahead. */
static void on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct tree *tree = request_tree(req);
    struct node *node = request_node(req, id);
    fuse_reply_err(req, 0);
    close_file(tree, node, info);
}

static void on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    (void)data_only, (void)info;
    struct error err;
    reply_status(req, tree_flush(request_tree(req), request_node(req, id), true, &err), &err);
}

void files_add_handlers(struct fuse_lowlevel_ops *handlers)
{
    handlers->open = on_open;
    handlers->create = on_create;
    handlers->read = on_read;
    handlers->write = on_write;
    handlers->flush = on_flush;
    handlers->release = on_release;
    handlers->fsync = on_fsync;
    handlers->fsyncdir = on_fsync;
}
