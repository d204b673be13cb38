/* One short function for each FUSE request: it decodes, calls the tree, and replies. */
#pragma once

#include "tree/tree.h"

#include <fuse_lowlevel.h>
#include <stdatomic.h>

/* The session's user data. */
struct service {
    struct tree *tree;
    atomic_bool skips_open, skips_opendir; /* set as the kernel first speaks */
};

extern const struct fuse_lowlevel_ops request_handlers;

/* A node's id is its address, except for the root's. */
fuse_ino_t request_node_id(const struct service *service, const struct node *node);
