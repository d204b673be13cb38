/* One FUSE session: mounts the tree, serves its requests and invalidations, and unmounts. */
#pragma once

#include "mount/options.h"
#include "tree/tree.h"

/* Returns once it is unmounted, or `stop_fd` is readable. `flags` replace those in `options`. */
bool serve(struct tree *tree, const struct options *options, unsigned long flags,
           const char *mountpoint, int stop_fd, struct error *err);
