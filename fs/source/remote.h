/*
 * Reads kernels from a shared filesystem that may hang. One thread of its own does that, and a
 * caller waits 15 seconds for it at most. While it is stuck, others fail at once, with ETIMEDOUT.
 *
 * The process may then be unable to exit, or to close that thread's files in a child that it forks.
 */
#pragma once

#include "source/mirror.h"
#include "store/store.h"

/* If the pack has gone, it brings the mirror up to date, and fails with ESTALE. */
bool remote_fetch(struct mirror mirror, const char *name, int64_t id, struct blob *blob,
                  struct error *err);
