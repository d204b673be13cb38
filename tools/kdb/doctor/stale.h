/*
 * A system store of another ROCm release. MIOpen's keys gain and lose options from one to the next,
 * so the user cache fills with kernels that the store has, but for those options.
 */
#pragma once

#include "kdb/doctor/exam.h"

/*
 * In words how the keys differ, or NULL if the store does not look stale. `*is_mostly` tells
 * whether the user cache has the sources of most of its kernels, since it shows nothing of the
 * others.
 */
const char *stale_compare(struct exam *exam, const char *store, const char *user_database,
                          bool *is_mostly);
