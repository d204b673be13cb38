/* Looks in /proc for the job's processes that have MIOpen mapped and do not report it themselves.
 */
#pragma once

#include "base/span.h"

/*
 * `root` is the process's root directory, in which `library` lies. `variables` are those that it
 * started with, each followed by a NUL.
 */
typedef void mapped_visitor(void *context, const char *root, const char *library,
                            struct span variables);

/* Visits the descendants of the calling process. */
void mapped_scan(mapped_visitor *visit, void *context);
