/*
 * The find and tuning records in a SOURCE, merged. A part is such a file, under any name, or a
 * directory, with its `tuning/`. The files of one directory count as one machine's. Open it before
 * any catalog, since it looks into files that may be stores. For one thread.
 */
#pragma once

#include "tuning/read.h"

/* Set the first three, and zero the rest. */
struct record_source {
    bool alone;                      /* the command takes no kernels */
    struct tuning_listener listener; /* without one, bad lines are warnings */

    /* Told of a file that cannot be read; false makes that a failure. Without one, only a file in
     * a directory is passed over, with a warning. */
    bool (*on_unusable)(void *context, const struct error *why);

    struct tuning_set set;
    size_t files, faults;
    char *kernels; /* the other parts, as a SOURCE; NULL if there is none */
};

/*
 * Unless `alone`, a directory with kernel stores gives only the user's files, and not AMD's, and
 * `auto` gives none.
 */
bool record_source_open(struct record_source *source, const char *text, struct error *err);
void record_source_close(struct record_source *source);
