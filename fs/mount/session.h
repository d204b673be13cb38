/* libfuse's session, and mounting it: by mount(2) where we may, else through fusermount. */
#pragma once

#include "mount/options.h"

#include <fuse_lowlevel.h>

/* `flags` are mount(2)'s. `context` goes to the handlers. */
struct fuse_session *session_new(const struct options *options, unsigned long flags,
                                 const struct fuse_lowlevel_ops *handlers, void *context,
                                 struct error *err);

/* `mountpoint` is resolved. */
bool session_mount(struct fuse_session *session, const struct options *options, unsigned long flags,
                   const char *mountpoint, struct error *err);

/* Frees it, and unmounts it unless somebody else has. `mountpoint` is NULL if it never mounted. */
void session_end(struct fuse_session *session, const struct options *options,
                 const char *mountpoint);
