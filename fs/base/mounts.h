/* The mount table of this process. Without /proc it is empty. Callable from any thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Zeroed if there is no such mount. The flags are the superblock's, not the mount's own. */
struct mount_info {
    char type[64]; /* "fuse.kdbfs" */
    bool read_only, sync;
};

/* The topmost mount on the resolved `path`, which is not touched. */
struct mount_info mounts_at(const char *path);

struct mount_info mounts_of_device(dev_t device);
