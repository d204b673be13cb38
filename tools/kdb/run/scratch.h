/*
 * A run's private directory, `kdb-run.XXXXXX`, with the mount point in it.
 *
 * Its processes hold a flock on it, which shows across namespaces and ends with SIGKILL. Nothing
 * here looks into the mount from the calling process, so a stuck driver holds nobody up.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define SCRATCH_MOUNTPOINT "mnt"

/*
 * Makes one on local disk, in `spare` if nowhere else, and first clears those of this user's killed
 * runs. Its path has nothing that LD_PRELOAD would misread. `*fd` holds the lock.
 */
char *scratch_make(const char *spare, int *fd, struct error *err);

/* Detaches the mount, if there is one, whatever state its driver is in. */
void scratch_unmount(const char *path, int fd);

/*
 * Unmounts, and removes the directory unless a process with the job's `mark` (descendants.h) still
 * finds MIOpen's files through it. Leaves alone whatever else is mounted inside.
 */
void scratch_clear(const char *path, int fd, uint64_t mark);
