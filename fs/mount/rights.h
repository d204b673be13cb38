/* Whether this process may mount FUSE at all, found out before the slow work of opening stores. */
#pragma once

#include "mount/options.h"

/* `mountpoint` is resolved. */
bool rights_check(const struct options *options, const char *mountpoint, struct error *err);

/* Whether the mount has to go through fusermount. */
bool rights_need_helper(const struct options *options);

/* Adds what to try to the error of a mount that failed although the check passed. */
void rights_explain(struct error *err);
