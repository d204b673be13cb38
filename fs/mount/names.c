/* Requests that look up, list, make and remove names. */
#include "mount/request.h"

#include <stdio.h>

static void reply_entry(fuse_req_t req, bool ok, const struct found *found, const struct error *err)
{
    if (!ok) {
        reply_status(req, false, err);
        return;
    }
    struct tree *tree = request_tree(req);
    struct fuse_entry_param entry = reply_entry_of(found);
    if (fuse_reply_entry(req, &entry) != 0 && found->node)
        tree_forget(tree, found->node, 1);
}

static void note_entry(fuse_req_t req, fuse_ino_t directory)
{
    if (directory == FUSE_ROOT_ID)
        request_server(req)->root_entered = true;
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    note_entry(req, parent);
    struct name name = request_name(req, parent, text);
    struct found found;
    struct error err;
    reply_entry(req, tree_lookup(request_tree(req), &name, &found, &err), &found, &err);
}

static void on_forget(fuse_req_t req, fuse_ino_t id, uint64_t count)
{
    tree_forget(request_tree(req), request_node(req, id), count);
    fuse_reply_none(req);
}

static void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode)
{
    struct name name = request_name(req, parent, text);
    struct found found;
    struct error err;
    reply_entry(req, tree_mkdir(request_tree(req), &name, mode, &found, &err), &found, &err);
}

static void on_mknod(fuse_req_t req, fuse_ino_t parent, const char *text, mode_t mode, dev_t device)
{
    (void)device;
    struct tree *tree = request_tree(req);
    struct name name = request_name(req, parent, text);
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
    struct name name = request_name(req, parent, text);
    struct error err;
    reply_status(req, tree_unlink(request_tree(req), &name, &err), &err);
}

static void on_rmdir(fuse_req_t req, fuse_ino_t parent, const char *text)
{
    struct name name = request_name(req, parent, text);
    struct error err;
    reply_status(req, tree_rmdir(request_tree(req), &name, &err), &err);
}

static void on_rename(fuse_req_t req, fuse_ino_t parent, const char *text, fuse_ino_t new_parent,
                      const char *new_text, unsigned flags)
{
    struct name from = request_name(req, parent, text);
    struct name to = request_name(req, new_parent, new_text);
    struct error err;
    bool ok = flags & ~(unsigned)RENAME_NOREPLACE
                  ? refuse(&err, EINVAL)
                  : tree_rename(request_tree(req), &from, &to, !(flags & RENAME_NOREPLACE), &err);
    reply_status(req, ok, &err);
}

static void on_opendir(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    (void)id;
    info->cache_readdir = info->keep_cache = 1;
    if (request_server(req)->skips_opendir)
        fuse_reply_err(req, ENOSYS);
    else
        fuse_reply_open(req, info);
}

struct readdir_page {
    struct listing listing;
    fuse_req_t req;
    char *data;
    size_t used, size;
};

static bool add_to_page(struct listing *listing, const char *name, const struct found *found,
                        uint64_t offset)
{
    struct readdir_page *page = (struct readdir_page *)listing;
    char *end = page->data + page->used;
    size_t room = page->size - page->used;
    struct fuse_entry_param entry = reply_entry_of(found);
    size_t size = listing->with_nodes
                      ? fuse_add_direntry_plus(page->req, end, room, name, &entry, (off_t)offset)
                      : fuse_add_direntry(page->req, end, room, name, &entry.attr, (off_t)offset);
    page->used += size <= room ? size : 0;
    return size <= room;
}

static void reply_page(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, bool with_nodes)
{
    note_entry(req, id);
    struct error err;
    AUTO_FREE char *data = allocated(malloc(size), &err);
    if (!data) {
        reply_status(req, false, &err);
        return;
    }
    struct readdir_page page = {{(uint64_t)offset, with_nodes, add_to_page}, req, data, 0, size};
    if (tree_list(request_tree(req), request_node(req, id), &page.listing, &err) || page.used)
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

void names_add_handlers(struct fuse_lowlevel_ops *handlers)
{
    handlers->lookup = on_lookup;
    handlers->forget = on_forget;
    handlers->mkdir = on_mkdir;
    handlers->mknod = on_mknod;
    handlers->symlink = on_symlink;
    handlers->link = on_link;
    handlers->unlink = on_unlink;
    handlers->rmdir = on_rmdir;
    handlers->rename = on_rename;
    handlers->opendir = on_opendir;
    handlers->readdir = on_readdir;
    handlers->readdirplus = on_readdirplus;
}
