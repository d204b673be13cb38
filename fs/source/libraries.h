/* The files of an installation that have device code. */
#pragma once

#include "base/vector.h"

/*
 * Adds their paths, in order, for the caller to free. Links to files count, and links to
 * directories are not entered. A directory that cannot be listed gets a warning.
 */
bool libraries_find(const char *directory, struct vector *paths, struct error *err);
