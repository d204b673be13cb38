/* One `kdb run`, from choosing the stores to counting what the command saved. */
#pragma once

#include "base/error.h"

/* As typed; NULL where not given. */
struct job_options {
    char *const *command;
    const char *source, *userdb, *shared, *miopen, *tag;
    bool no_fuse;
};

/* Returns the status to exit with, or dies of the command's signal. */
int job_run(const struct job_options *options, struct error *err);
