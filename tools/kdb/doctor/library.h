/* What a libMIOpen.so does with stores, and whether the preloaded library can attach to it. */
#pragma once

#include "kdb/doctor/exam.h"

/* Sets `*embedded` for a build that opens no store. Fails if it is not MIOpen's library. */
bool library_examine(struct exam *exam, const char *path, bool *embedded, struct error *err);
