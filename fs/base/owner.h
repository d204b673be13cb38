/*
 * Lets root touch a user's files with that user's rights, so that what it creates is theirs and a
 * link that they plant leads nowhere they could not go themselves. Affects the calling thread only.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>

/* Until the end of the enclosing block. */
#define AS_OWNER_OF(path)                                                                          \
    AUTO(owner_leave) __attribute__((unused)) bool as_owner = owner_enter(path)

/*
 * Takes on the owner of the nearest directory at or above `path`. Does nothing, and returns false,
 * unless the caller is root, the owner is someone else, and the owner can reach that directory.
 */
bool owner_enter(const char *path);
void owner_leave(const bool *entered);
