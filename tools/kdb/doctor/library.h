/* What a libMIOpen.so does with stores, and whether the preloaded library can attach to it. */
#pragma once

#include "kdb/doctor/exam.h"

/* Of the model's library. Fails if it is not MIOpen's library. */
bool library_examine(struct exam *exam, struct error *err);
