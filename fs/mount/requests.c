#include "mount/requests.h"

#include "base/clock.h"
#include "base/log.h"
#include "mount/daemon.h"
#include "mount/loop.h"

#include <stdio.h>

/* Answers hold until the tree sends a notice, so the kernel may keep them for as long as it likes.
 */
#define FOREVER 31536000.0

/* Room for a value that grows between the question of its size and its reading. */
#define ATTRIBUTE_SLACK 64

fuse_ino_t request_node_id(const struct service *service, const struct node *node)
{
    return node == tree_root(service->tree) ? FUSE_ROOT_ID : (uintptr_t)node;
}

static struct tree *tree_of(fuse_req_t req)
{
    return ((struct service *)fuse_req_userdata(req))->tree;
}

static struct node *node_of(fuse_req_t req, fuse_ino_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands back what it was given. */
    return id == FUSE_ROOT_ID ? tree_root(tree_of(req)) : (struct node *)(uintptr_t)id;
}

static struct name name_of(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    return (struct name){node_of(req, parent), text, fuse_req_ctx(req)->pid};
}

/* The one place where an error is logged and becomes an errno. */
static void reply_status(fuse_req_t req, bool ok, const struct error *err)
{
    if (!ok)
        log_error(err);
    fuse_reply_err(req, ok ? 0 : err->code);
}

static struct fuse_entry_param entry_of(const struct found *found)
{
    static const double timeouts[] = {
        [VALID_ONCE] = 0, [VALID_BRIEFLY] = 1, [VALID_UNTIL_NOTICE] = FOREVER};
    return (struct fuse_entry_param){
        .ino = (uintptr_t)found->node,
        .attr = found->stat,
        .attr_timeout = FOREVER,
        .entry_timeout = timeouts[found->validity],
    };
}

static void reply_entry(fuse_req_t req, bool ok, const struct found *found, const struct error *err)
{
    if (!ok) {
        reply_status(req, false, err);
        return;
    }
    struct tree *tree = tree_of(req);
    struct fuse_entry_param entry = entry_of(found);
    if (fuse_reply_entry(req, &entry) != 0 && found->node)
        tree_forget(tree, found->node, 1);
}

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct service *service = data;
    service->skips_open =
        connection->capable & FUSE_CAP_NO_OPEN_SUPPORT && tree_can_skip_open(service->tree);
    service->skips_opendir = connection->capable & FUSE_CAP_NO_OPENDIR_SUPPORT;
    /* The tree decides for each name whether its attributes come along. */
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_HANDLE_KILLPRIV);
    connection->max_write = LOOP_WRITE_MAX;
    connection->time_gran = 1;
    daemon_report_ready();
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    struct name name = name_of(req, parent, text);
    struct found found;
    struct error err;
    reply_entry(req, tree_lookup(tree_of(req), &name, &found, &err), &found, &err);
}

static void on_forget(fuse_req_t req, fuse_ino_t id, uint64_t count)
{
    tree_forget(tree_of(req), node_of(req, id), count);
    fuse_reply_none(req);
}

static void on_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *items)
{
    for (size_t i = 0; i < count; i++)
        tree_forget(tree_of(req), node_of(req, items[i].ino), items[i].nlookup);
    fuse_reply_none(req);
}

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)info;
    struct stat stat;
    tree_stat(tree_of(req), node_of(req, id), &stat);
    fuse_reply_attr(req, &stat, FOREVER);
}

/* A change of owner succeeds and does nothing, so that `cp -a` and `tar -x` work as root. */
static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *to, int which,
                       struct fuse_file_info *info)
{
    struct tree *tree = tree_of(req);
    struct node *node = node_of(req, id);
    int64_t atime =
        which & FUSE_SET_ATTR_ATIME_NOW ? clock_wall() : clock_from_timespec(to->st_atim);
    int64_t mtime =
        which & FUSE_SET_ATTR_MTIME_NOW ? clock_wall() : clock_from_timespec(to->st_mtim);
    struct error err;
    if ((!(which & FUSE_SET_ATTR_SIZE) ||
         tree_truncate(tree, node, (uint64_t)to->st_size, info != NULL, &err)) &&
        tree_set_meta(tree, node, which & FUSE_SET_ATTR_MODE ? &to->st_mode : NULL,
                      which & FUSE_SET_ATTR_ATIME ? &atime : NULL,
                      which & FUSE_SET_ATTR_MTIME ? &mtime : NULL, &err))
        on_getattr(req, id, info);
    else
        reply_status(req, false, &err);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode)
{
    struct name name = name_of(req, parent, text);
    struct found found;
    struct error err;
    reply_entry(req, tree_mkdir(tree_of(req), &name, mode, &found, &err), &found, &err);
}

static void on_mknod(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode, dev_t device)
{
    (void)device;
    struct tree *tree = tree_of(req);
    struct name name = name_of(req, parent, text);
    struct found found;
    struct error err;
    bool ok = S_ISREG(mode) ? tree_create(tree, &name, mode, O_WRONLY | O_EXCL, &found, &err)
                            : refuse(&err, EPERM);
    if (ok && !tree_close(tree, found.node, O_WRONLY, &err)) {
        tree_forget(tree, found.node, 1);
        ok = false;
    }
    reply_entry(req, ok, &found, &err);
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *text)
{
    (void)target, (void)parent, (void)text;
    fuse_reply_err(req, EPERM);
}

static void on_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t parent, const char *text)
{
    (void)id, (void)parent, (void)text;
    fuse_reply_err(req, EPERM);
}

static void on_unlink(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    struct name name = name_of(req, parent, text);
    struct error err;
    reply_status(req, tree_unlink(tree_of(req), &name, &err), &err);
}

static void on_rmdir(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    struct name name = name_of(req, parent, text);
    struct error err;
    reply_status(req, tree_rmdir(tree_of(req), &name, &err), &err);
}

static void on_rename(fuse_req_t req, fuse_ino_t parent, const char *text, fuse_ino_t new_parent,
                      const char *new_text, unsigned flags)
{
    struct name from = name_of(req, parent, text);
    struct name to = name_of(req, new_parent, new_text);
    struct error err;
    bool ok = flags & ~(unsigned)RENAME_NOREPLACE
                  ? refuse(&err, EINVAL)
                  : tree_rename(tree_of(req), &from, &to, !(flags & RENAME_NOREPLACE), &err);
    reply_status(req, ok, &err);
}

static void describe_open(struct fuse_file_info *info)
{
    info->fh = (uint64_t)info->flags; /* fcntl(2) can change the flags that later requests carry. */
    info->keep_cache = 1;
    info->noflush = !tree_is_writer(info->flags);
}

static void close_file(struct tree *tree, struct node *node, const struct fuse_file_info *info)
{
    struct error err;
    if (!tree_close(tree, node, (int)info->fh, &err))
        log_error(&err);
}

static void on_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct service *service = fuse_req_userdata(req);
    struct node *node = node_of(req, id);
    struct error err;
    describe_open(info);
    if (service->skips_open)
        fuse_reply_err(req, ENOSYS); /* The kernel then opens files by itself. */
    else if (!tree_open(service->tree, node, info->flags, &err))
        reply_status(req, false, &err);
    else if (fuse_reply_open(req, info) != 0)
        close_file(service->tree, node, info);
}

static void on_create(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode,
                      struct fuse_file_info *info)
{
    struct tree *tree = tree_of(req);
    struct name name = name_of(req, parent, text);
    struct found found;
    struct error err;
    describe_open(info);
    if (!tree_create(tree, &name, mode, info->flags, &found, &err)) {
        reply_status(req, false, &err);
        return;
    }
    struct fuse_entry_param entry = entry_of(&found);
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
    if (tree_read(tree_of(req), node_of(req, id), (uint64_t)offset, size, &reading, &err))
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
    if (tree_write(tree_of(req), node_of(req, id), (uint64_t)offset, &bytes, &err))
        fuse_reply_write(req, bytes.size);
    else
        reply_status(req, false, &err);
}

static void on_flush(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    struct error err;
    bool ok = ((struct service *)fuse_req_userdata(req))->skips_open
                  ? refuse(&err, ENOSYS)
                  : !tree_is_writer((int)info->fh) ||
                        tree_flush(tree_of(req), node_of(req, id), false, &err);
    reply_status(req, ok, &err);
}

static void on_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    close_file(tree_of(req), node_of(req, id), info);
    fuse_reply_err(req, 0);
}

static void on_fsync(fuse_req_t req, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
    (void)data_only, (void)info;
    struct error err;
    reply_status(req, tree_flush(tree_of(req), node_of(req, id), true, &err), &err);
}

static void on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    info->cache_readdir = info->keep_cache = 1;
    if (((struct service *)fuse_req_userdata(req))->skips_opendir)
        fuse_reply_err(req, ENOSYS);
    else
        fuse_reply_open(req, info);
}

struct page {
    struct listing listing;
    fuse_req_t req;
    char *data;
    size_t used, size;
};

static bool add_to_page(struct listing *listing, const char *name, const struct found *found,
                        uint64_t offset)
{
    struct page *page = (struct page *)listing;
    char *end = page->data + page->used;
    size_t room = page->size - page->used;
    struct fuse_entry_param entry = entry_of(found);
    size_t size = listing->with_nodes
                      ? fuse_add_direntry_plus(page->req, end, room, name, &entry, (off_t)offset)
                      : fuse_add_direntry(page->req, end, room, name, &entry.attr, (off_t)offset);
    page->used += size <= room ? size : 0;
    return size <= room;
}

static void reply_page(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, bool with_nodes)
{
    struct error err;
    AUTO_FREE char *data = allocated(malloc(size), &err);
    if (!data) {
        reply_status(req, false, &err);
        return;
    }
    struct page page = {{(uint64_t)offset, with_nodes, add_to_page}, req, data, 0, size};
    if (tree_list(tree_of(req), node_of(req, id), &page.listing, &err) || page.used)
        fuse_reply_buf(req, data, page.used);
    else
        reply_status(req, false, &err);
}

static void on_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    reply_page(req, id, size, offset, false);
}

static void on_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    (void)info;
    reply_page(req, id, size, offset, true);
}

static void on_statfs(fuse_req_t req, fuse_ino_t id)
{
    (void)id;
    struct statvfs space;
    struct error err;
    if (tree_statfs(tree_of(req), &space, &err))
        fuse_reply_statfs(req, &space);
    else
        reply_status(req, false, &err);
}

static void reply_value(fuse_req_t req, bool ok, const struct buffer *value, size_t room,
                        const struct error *err)
{
    if (!ok)
        reply_status(req, false, err);
    else if (room == 0)
        fuse_reply_xattr(req, value->size);
    else if (room < value->size)
        fuse_reply_err(req, ERANGE);
    else
        fuse_reply_buf(req, value->data, value->size);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t room)
{
    AUTO_BUFFER struct buffer value = {0};
    struct error err;
    bool ok = tree_get_attribute(tree_of(req), node_of(req, id), name, &value, &err);
    if (ok && room == 0 && id == FUSE_ROOT_ID)
        fuse_reply_xattr(req, value.size + ATTRIBUTE_SLACK);
    else
        reply_value(req, ok, &value, room, &err);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t id, size_t room)
{
    AUTO_BUFFER struct buffer names = {0};
    struct error err;
    bool ok = tree_list_attributes(tree_of(req), node_of(req, id), &names, &err);
    reply_value(req, ok, &names, room, &err);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *data,
                        size_t size, int flags)
{
    (void)flags;
    struct span value = {size ? data : "", size};
    struct error err;
    reply_status(req, tree_set_attribute(tree_of(req), node_of(req, id), name, &value, &err), &err);
}

static void on_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct error err;
    reply_status(req, tree_set_attribute(tree_of(req), node_of(req, id), name, NULL, &err), &err);
}

const struct fuse_lowlevel_ops request_handlers = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .forget_multi = on_forget_multi,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .mkdir = on_mkdir,
    .mknod = on_mknod,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_unlink,
    .rmdir = on_rmdir,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .release = on_release,
    .fsync = on_fsync,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .fsyncdir = on_fsync,
    .statfs = on_statfs,
    .getxattr = on_getxattr,
    .listxattr = on_listxattr,
    .setxattr = on_setxattr,
    .removexattr = on_removexattr,
};
