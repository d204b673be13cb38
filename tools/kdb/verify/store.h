/* Checks one store: its database, then every row that can be reached, on all cores. */
#pragma once

#include "kdb/verify/report.h"
#include "source/source.h"

/* A fault is no failure: it goes into the report. */
bool verify_store(const struct source_file *file, struct report *report, struct error *err);
