/* Descriptors. A write is whole, or false with errno set. Callable from any thread. */
#pragma once

#include "base/span.h"

#include <stdint.h>

bool io_write_at(int fd, uint64_t offset, struct span bytes);

/* At the descriptor's own position, so also for pipes and O_APPEND. */
bool io_write(int fd, struct span bytes);

/* Closes `first` and all above it, as closefrom(3) does from glibc 2.34. */
void io_close_from(int first);
