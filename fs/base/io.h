/* Whole writes to a descriptor. False, with errno set, on failure. Callable from any thread. */
#pragma once

#include "base/span.h"

#include <stdint.h>

bool io_write_at(int fd, uint64_t offset, struct span bytes);

/* At the descriptor's own position, so also for pipes and O_APPEND. */
bool io_write(int fd, struct span bytes);
