/*
 * Makes one file below a directory, whole or not at all. No link below the directory is followed,
 * and no path leads out of it. For one thread, while no other takes signals.
 *
 *   place_begin, write to `fd`, place_finish
 */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <signal.h>

struct placement {
    const char *name; /* the path's last part; borrowed */
    int directory;    /* the one that holds it */
    int fd;
    char temporary[32]; /* its name meanwhile, or empty; signals wait while it has one */
    sigset_t signals;
};

/* Undoes whatever was not finished. */
#define AUTO_PLACEMENT(variable)                                                                   \
    AUTO(place_close) struct placement variable = {.directory = -1, .fd = -1}

/* Makes the directories that are missing. Errors name the cause, but no file. */
bool place_begin(struct placement *placement, int top, const char *path, struct error *err);

/* Replaces a file or a link that has the name. */
bool place_finish(struct placement *placement, struct error *err);
void place_close(struct placement *placement);
