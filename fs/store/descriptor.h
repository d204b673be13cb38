/*
 * Closing any descriptor of a file drops all of the process's POSIX locks on it. So descriptors
 * that take no locks are closed here, which puts that off while the file has a lock holder.
 * Callable from any thread.
 */
#pragma once

#include "base/buffer.h"
#include "base/stamp.h"

#include <sys/queue.h>

/* A descriptor, or the start of a struct that owns one. */
struct descriptor {
    const struct stamp *file;
    void (*close)(struct descriptor *descriptor);
    SLIST_ENTRY(descriptor) link;
};

void descriptor_close(struct descriptor *descriptor);

/* Zeroed, it is not listed. */
struct lock_holder {
    const struct stamp *file;
    SLIST_HEAD(, descriptor) parked;
    LIST_ENTRY(lock_holder) link;
};

/* Add it before the first lock is taken, and remove it after the last is gone. */
void lock_holder_add(struct lock_holder *holder, const struct stamp *file);
void lock_holder_remove(struct lock_holder *holder);

bool lock_holder_exists(const struct stamp *file);

struct file_head {
    char bytes[512];
    size_t size;
    bool asks_for_lock; /* set by the caller, since it costs a round trip on a network */
    bool write_locked;  /* some connection, of any process, is writing to the file itself */
};

/* Reads the start of `file` through its resolved `path`. ESTALE if that leads to another now. */
bool descriptor_read_head(const char *path, const struct stamp *file, struct file_head *head,
                          struct error *err);
