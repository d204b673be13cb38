/* Taking turns with other processes on this machine. Callable from any thread. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/*
 * Takes flock(2)'s exclusive lock, which closing `fd` releases. Refuses with EBUSY once the steady
 * clock has passed `deadline`, or with EINTR. Where there are no locks, or `fd` is -1, it succeeds.
 */
bool flock_take(int fd, int64_t deadline, struct error *err);

/* The same for the shared lock. */
bool flock_share(int fd, int64_t deadline, struct error *err);

/* A descriptor for that, of a file that is made if need be; or -1. */
int flock_open(const char *path);
