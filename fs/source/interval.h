/* How long to leave a shared filesystem alone. Times are in nanoseconds. Any thread may call. */
#pragma once

#include <stdint.h>

/* The seconds in an environment variable, from 0.01 to a day. Anything else gets a warning. */
int64_t interval_from(const char *variable, int64_t usual);

/* For a directory on a network or FUSE filesystem: KDBFS_POLL_SECONDS, or a minute. */
int64_t interval_between_polls(void);

/* Within a twelfth of `interval`, at random, so that nodes which start together drift apart. */
int64_t interval_jitter(int64_t interval);
