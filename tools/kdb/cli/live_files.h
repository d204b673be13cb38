/* SOURCE as the kernels that a program would load from it. */
#pragma once

#include "kdb/cli/files.h"

/* As files_open, without plain files, and with the kernel beneath in place of each draft. */
bool live_files_open(struct files *files, const char *source, struct error *err);
