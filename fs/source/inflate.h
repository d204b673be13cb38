/* Decompresses an SQLite file as a stream, in bounded memory. Errors do not name the input. */
#pragma once

#include "base/codec.h"

#include <stdint.h>

struct inflate_job {
    enum codec codec; /* bzip2 or zstd, as one stream or several */
    int input, output;
    uint64_t input_size;
    const char *name;      /* of the input, for the progress bar */
    const char *directory; /* of the output, for errors */
};

/* Stops as soon as the output is no SQLite file, or is longer than its header says. */
bool inflate_store(const struct inflate_job *job, struct error *err);
