/* What kind of filesystem holds a path or, if that is missing, its nearest ancestor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As statfs gives it, or 0. */
uint32_t filesystem_magic(const char *path);

/* As "NFS", or NULL for a local one. */
const char *filesystem_network_kind(const char *path);

/* Any FUSE filesystem, where a stat may cost a trip to a server. */
bool filesystem_is_fuse(const char *path);
