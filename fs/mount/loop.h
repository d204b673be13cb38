/*
 * Reads the kernel's requests and runs them, on as many threads as are needed at once.
 *
 * A small request costs less than waking a thread for it. So one thread at a time is the reader,
 * runs what it reads itself, and after a burst polls for a few microseconds before it
 * sleeps. Another thread is woken only if a request arrives while the reader is busy.
 */
#pragma once

#include "base/error.h"

#include <fuse_lowlevel.h>

/* The largest write that the kernel may send. */
#define LOOP_WRITE_MAX (1U << 20)

struct loop;

/* Starts serving a mounted session. */
struct loop *loop_start(struct fuse_session *session, struct error *err);

/* Returns once it is unmounted, or `stop_fd` is readable. It goes on serving. */
bool loop_wait(struct loop *loop, int stop_fd, struct error *err);

/* Lets the requests under way finish, and frees the loop. */
void loop_stop(struct loop *loop);
