/*
 * What all request handlers share. A handler decodes its request, calls the tree, and replies.
 * A node's id is its address, except for the root's.
 */
#pragma once

#include "tree/tree.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

/* Answers hold until the tree invalidates them, so the kernel may cache them without limit. */
#define TIMEOUT_FOREVER 31536000.0

/* The session's user data. */
struct server {
    struct tree *tree;
    struct fuse_session *session;
    atomic_bool skips_open, skips_opendir; /* set by INIT */
    /*
     * Linux drops attributes that cross an invalidation, and the root has mode 0 until it gets
     * some, which denies the caller. So until a name is looked up or listed, the root is neither
     * cached nor invalidated.
     */
    atomic_bool root_entered;
};

static inline struct server *request_server(fuse_req_t req)
{
    return fuse_req_userdata(req);
}

/* Also ties this thread's waits to `req`: they end if its caller is told to stop. */
struct tree *request_tree(fuse_req_t req);
struct node *request_node(fuse_req_t req, fuse_ino_t id);
struct name request_name(fuse_req_t req, fuse_ino_t parent, const char *text);

/* The one place where an error is logged and becomes an errno. */
void reply_status(fuse_req_t req, bool ok, const struct error *err);
struct fuse_entry_param reply_entry_of(const struct found *found);

void names_add_handlers(struct fuse_lowlevel_ops *handlers);
void files_add_handlers(struct fuse_lowlevel_ops *handlers);
void attributes_add_handlers(struct fuse_lowlevel_ops *handlers);
