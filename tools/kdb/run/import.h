/* Takes the kernels that the preloaded library saved as real files into the user database. */
#pragma once

#include "kdb/run/config.h"

struct import_result {
    size_t stored;
    size_t keyless; /* those that remain files, because their filesystem did not keep their args */
};

/* Trouble is a warning. Unless it `waits`, a lock leaves the files for later, in silence. */
struct import_result import_files(const struct run_config *config, bool waits);
