/* Checks every store of a SOURCE, and the names in its directories. */
#pragma once

#include "kdb/verify/report.h"

bool verify_source(const char *text, struct report *report, struct error *err);
