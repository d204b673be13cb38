/* The directory to mount on, and what is mounted there already. Errors name it as typed. */
#pragma once

#include "mount/options.h"

/* The absolute path, without links, of a directory that can take a new mount. The caller's. */
char *mountpoint_resolve(const char *typed, struct error *err);

/* Gives a running mount the generic flags in `options`. */
bool mountpoint_remount(const struct options *options, struct error *err);
