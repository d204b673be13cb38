/* Selects the kernels of a SOURCE that meet some conditions. */
#pragma once

#include "base/error.h"

/* NULL leaves one out. */
struct conditions {
    const char *symbol, *args, *log;
};

/* Prints them. To find none is a failure. */
bool search_kernels(const char *source, struct conditions conditions, bool as_json,
                    struct error *err);
