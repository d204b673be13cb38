/* Whether this process may mount FUSE at all, found out before the slow work of opening stores. */
#pragma once

#include "mount/options.h"

/* `mountpoint` is resolved. */
bool rights_check(const struct options *options, const char *mountpoint, struct error *err);

/* What to try when mounting fails although the check passed. */
const char *rights_remedy(void);
