/* The user's kernels that cannot stand in for those beneath them. */
#pragma once

#include "kdb/verify/report.h"
#include "source/spec.h"

/* Faults that a row has by itself are for verify_store. */
bool verify_overrides(const struct source_spec *spec, struct report *report, struct error *err);
