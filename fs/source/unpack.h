/* Compressed stores, unpacked once into the user's cache directory. Callable from any thread. */
#pragma once

#include "store/store.h"

/*
 * Opens the unpacked copy of the resolved `path`, making it first unless it is there. On entry,
 * `err` holds store_open's verdict, which stands if the compression is of an unknown kind.
 * The caller names the file in an error.
 */
struct store *unpack_open(const char *path, struct error *err);
