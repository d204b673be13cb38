/* What a mistyped path probably meant. Callable from any thread. */
#pragma once

#include "base/error.h"

/* Adds "did you mean" if a near name in one part of the absolute `path` exists. Returns false. */
bool suggest_path(const char *path, struct error *err);
