/* The names in a directory that is held by descriptor. Callable from any thread. */
#pragma once

#include "base/vector.h"

/* Adds those that match the shell pattern, but for "." and "..", sorted. `path` is for `err`. */
bool dirlist_read(int directory, const char *path, const char *pattern, struct vector *names,
                  struct error *err);
