/* Decompresses an SQLite file as a stream, in bounded memory. Errors do not name the input. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct inflate_job {
    int input, output;
    uint64_t input_size;
    const char *path;      /* of the input */
    const char *directory; /* of the output, for errors */
};

/* Stops as soon as the output is no SQLite file, or is longer than its header says. */
bool inflate_store(const struct inflate_job *job, struct error *err);

/* Fails as inflate_store would, unless the compressed file starts with an SQLite header. */
bool inflate_probe(const char *path, struct error *err);
