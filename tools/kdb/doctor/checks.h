/* Decides which checks to run: on the library, then on SOURCE or else on the whole machine. */
#pragma once

#include "kdb/doctor/exam.h"

/* SOURCE is as typed, or NULL. */
bool checks_run(struct exam *exam, const char *source, struct error *err);
