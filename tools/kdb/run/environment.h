/* The variables that lead the job's MIOpen to what is served. */
#pragma once

#include "base/vector.h"
#include "kdb/run/serve.h"

/* Appends to `settings`, for child_run. The caller frees the items. */
bool environment_make(const struct run_config *config, const struct service *service,
                      struct vector *settings, struct error *err);
