/* Decides which checks to run: on the library, then on SOURCE or else on the whole machine. */
#pragma once

#include "kdb/doctor/exam.h"

/* SOURCE and the `given` library are as typed, or NULL. */
bool checks_run(struct exam *exam, const char *source, const char *given, struct error *err);
