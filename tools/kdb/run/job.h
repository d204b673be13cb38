/* One `kdb run`, from choosing the stores to counting what the command saved. */
#pragma once

#include "kdb/cli/command.h"

/* Returns the status to exit with, or dies of the command's signal. */
int job_run(const struct call *call, struct error *err);
