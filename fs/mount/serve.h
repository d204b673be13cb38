/* Turns FUSE requests into calls on the tree, and the tree's changes into notifications. */
#pragma once

#include "tree/tree.h"

#include <fuse_lowlevel.h>

struct server;

/* Makes a session from `args`, which hold only options that libfuse knows. Borrows the tree. */
struct server *server_new(struct tree *tree, struct fuse_args *args, struct error *err);

/* The caller mounts and unmounts it, and gives it signal handlers. */
struct fuse_session *server_session(const struct server *server);

/* Serves the mounted session until it is unmounted or told to exit. */
bool server_run(struct server *server, struct error *err);

/* Also destroys the session, which must be unmounted by now. */
void server_free(struct server *server);
