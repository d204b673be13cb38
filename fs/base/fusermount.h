/*
 * The set-uid helper through which an ordinary user mounts: fusermount3, or FUSE 2's fusermount.
 * libfuse knows only the first, but both take the same options and hand over the same device.
 */
#pragma once

#include "base/error.h"

/* Its path, which the caller frees, or NULL. */
char *fusermount_find(void);

/*
 * Returns the descriptor of /dev/fuse for the new mount, or -1. With `auto_unmount`, which
 * `options` must have too, the helper stays until this process ends.
 */
int fusermount_mount(const char *mountpoint, const char *options, bool auto_unmount,
                     struct error *err);

/* Lazily. */
bool fusermount_unmount(const char *mountpoint);
