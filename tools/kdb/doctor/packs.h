/* Whether the packs in a "packs=" part of SOURCE can be served. MIOpen never opens them itself. */
#pragma once

#include "kdb/doctor/exam.h"

void packs_examine(struct exam *exam, const char *directory);
