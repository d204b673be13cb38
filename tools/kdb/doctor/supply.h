/* Where a missing system store can come from: another name, another form, ROCm, or a package. */
#pragma once

#include "kdb/doctor/probe.h"
#include "miopen/target.h"

/* Makes a store at `place` of a valid, compressed, archived, packed or pointer file. Or NULL. */
const char *supply_from(struct exam *exam, const struct probe *from, const struct target *target,
                        const char *place);

/* Whether it names a system store in any form. */
bool supply_is_store_name(const char *name);

/* Whether AMD makes a store for this arch. */
bool supply_is_shipped(const char *arch);

/* Adds the paths of those in each installation of ROCm. */
void supply_list_installed(struct exam *exam, struct vector *paths);

struct supply {
    const char *kind, *cause, *cure; /* no cure if no store is to be had, and none is in the way */
    bool from_package;               /* no store for the target is on this machine */
    bool is_replaced;                /* by the cure; else that only sets the old one aside */
};

/* The best way to get a store for `target` to `place`. */
struct supply supply_find(struct exam *exam, const struct target *target, const char *place);

/* The last resort of that: AMD's package if one fits, in the place of any file that is there. */
struct supply supply_from_package(struct exam *exam, const struct target *target,
                                  const char *place);
