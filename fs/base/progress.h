/* A progress bar on standard error. It shows only on a terminal, and is erased at the end. */
#pragma once

#include "base/lock.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
    char label[128];
    uint64_t total;
    _Atomic uint64_t done;
    bool visible;
    struct lock drawing; /* guards `next_draw` and the terminal */
    int64_t next_draw;
};

void progress_begin(struct progress *progress, const char *label, uint64_t total);

/* From any thread. Redraws ten times a second at most. */
void progress_advance(struct progress *progress, uint64_t amount);

/* Clears the line for a message. The bar comes back at its next redraw. */
void progress_erase(const struct progress *progress);

/* After the last advance has returned. */
void progress_end(struct progress *progress);
