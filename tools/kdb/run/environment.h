/* The variables that lead the job's MIOpen to what is served, and no other MIOpen. */
#pragma once

#include "base/vector.h"
#include "kdb/run/loaded.h"
#include "kdb/run/serve.h"

/* Opens `loaded`, and appends to `settings`, for child_run. The caller frees the items. */
bool environment_make(const struct run_config *config, char *const *command,
                      const struct service *service, struct loaded *loaded, struct vector *settings,
                      struct error *err);

/* Under another kdb run, gives this process the user's own variables back, and returns true. */
bool environment_restore(void);
