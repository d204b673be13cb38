/* Where a missing system store can come from: another name, another form, ROCm, or a package. */
#pragma once

#include "kdb/doctor/probe.h"
#include "miopen/target.h"

/* Turns a valid, compressed, packed or pointer file into a store at `place`, or gives NULL. */
const char *supply_from(struct exam *exam, const struct probe *from, const struct target *target,
                        const char *place);

/* Whether it names a system store in any form. */
bool supply_is_store_name(const char *name);

/* Adds the paths of those in each installation of ROCm. */
void supply_list_installed(struct exam *exam, struct vector *paths);

struct supply {
    const char *kind, *cause, *cure;
    bool from_package; /* no store for the target is on this machine */
};

/* The best way to get a store for `target` to `place`. */
struct supply supply_find(struct exam *exam, const struct target *target, const char *place);
