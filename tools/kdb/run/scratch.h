/* The private directory of one run. */
#pragma once

#include "base/error.h"

/* Its path has nothing that LD_PRELOAD would misread. */
char *scratch_make(struct error *err);

/* Leaves alone whatever is mounted inside. */
void scratch_remove(const char *scratch);
