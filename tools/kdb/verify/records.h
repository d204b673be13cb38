/* Checks each line of the find and tuning files in a SOURCE. */
#pragma once

#include "kdb/verify/report.h"

/* `*kernels` gets the other parts as a SOURCE, for the caller to free, or NULL if there is none. */
bool verify_records(const char *text, struct report *report, char **kernels, struct error *err);
