/* Why MIOpen does not read, or gets nothing from, a system store that it finds. */
#pragma once

#include "kdb/doctor/probe.h"
#include "miopen/target.h"

#define FROM_WINDOWS                                                                               \
    "its kernels' names end in .obj, as MIOpen for Windows makes them. On Linux it asks for .o, "  \
    "and so finds none"

/*
 * Reports what keeps MIOpen from using a system store, and returns whether nothing does. A cure
 * puts its result at `place`. `target` and `keys` may be NULL.
 */
bool store_examine(struct exam *exam, const char *path, const char *place,
                   const struct target *target, struct digest_set *keys);

/* Reports a store of any kind that is busy or could not be read, and returns whether it is. */
bool store_report_unread(struct exam *exam, const struct probe *probe);
