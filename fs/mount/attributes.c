/* Requests for attributes, plain and extended. */
#include "mount/request.h"

#include "base/clock.h"

/* Room for a value that grows between the question of its size and its reading. */
#define ATTRIBUTE_SLACK 64

static void on_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)info;
    struct stat stat;
    double timeout = request_server(req)->root_entered ? TIMEOUT_FOREVER : 0;
    tree_stat(request_tree(req), request_node(req, id), &stat);
    fuse_reply_attr(req, &stat, timeout);
}

/* A change of owner succeeds and does nothing, so that `cp -a` and `tar -x` work as root. */
static void on_setattr(fuse_req_t req, fuse_ino_t id, struct stat *to, int which,
                       struct fuse_file_info *info)
{
    struct tree *tree = request_tree(req);
    struct node *node = request_node(req, id);
    int64_t atime =
        which & FUSE_SET_ATTR_ATIME_NOW ? clock_wall() : clock_from_timespec(to->st_atim);
    int64_t mtime =
        which & FUSE_SET_ATTR_MTIME_NOW ? clock_wall() : clock_from_timespec(to->st_mtim);
    struct error err;
    if ((!(which & FUSE_SET_ATTR_SIZE) ||
         tree_truncate(tree, node, (uint64_t)to->st_size, info != NULL, &err)) &&
        tree_set_meta(tree, node, fuse_req_ctx(req)->uid,
                      which & FUSE_SET_ATTR_MODE ? &to->st_mode : NULL,
                      which & FUSE_SET_ATTR_ATIME ? &atime : NULL,
                      which & FUSE_SET_ATTR_MTIME ? &mtime : NULL, &err))
        on_getattr(req, id, info);
    else
        reply_status(req, false, &err);
}

static void on_readlink(fuse_req_t req, fuse_ino_t id)
{
    const char *target = tree_link_target(request_node(req, id));
    if (target)
        fuse_reply_readlink(req, target);
    else
        fuse_reply_err(req, EINVAL);
}

static void on_statfs(fuse_req_t req, fuse_ino_t id)
{
    (void)id;
    struct statvfs space;
    struct error err;
    if (tree_statfs(request_tree(req), &space, &err))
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
    bool ok = tree_get_attribute(request_tree(req), request_node(req, id), name, &value, &err);
    if (ok && room == 0 && id == FUSE_ROOT_ID)
        fuse_reply_xattr(req, value.size + ATTRIBUTE_SLACK);
    else
        reply_value(req, ok, &value, room, &err);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t id, size_t room)
{
    AUTO_BUFFER struct buffer names = {0};
    struct error err;
    bool ok = tree_list_attributes(request_tree(req), request_node(req, id), &names, &err);
    reply_value(req, ok, &names, room, &err);
}

static void on_setxattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *data,
                        size_t size, int flags)
{
    (void)flags;
    struct span value = {size ? data : "", size};
    struct error err;
    reply_status(req,
                 tree_set_attribute(request_tree(req), request_node(req, id), name, &value, &err),
                 &err);
}

static void on_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    struct error err;
    reply_status(
        req, tree_set_attribute(request_tree(req), request_node(req, id), name, NULL, &err), &err);
}

void attributes_add_handlers(struct fuse_lowlevel_ops *handlers)
{
    handlers->getattr = on_getattr;
    handlers->setattr = on_setattr;
    handlers->readlink = on_readlink;
    handlers->statfs = on_statfs;
    handlers->getxattr = on_getxattr;
    handlers->listxattr = on_listxattr;
    handlers->setxattr = on_setxattr;
    handlers->removexattr = on_removexattr;
}
