/* Scope-bound cleanup, so that an early return leaks nothing. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(cleanup_free)
#define AUTO_CLOSE AUTO(cleanup_close)

/* Takes a pointer out of an AUTO variable, which then cleans up nothing. */
#define STEAL(variable) ((__typeof__(variable))steal_pointer(&(variable)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void *steal_pointer(void *variable)
{
    void *value;
    memcpy(&value, variable, sizeof value);
    memset(variable, 0, sizeof value);
    return value;
}

static inline int steal_fd(int *variable)
{
    int fd = *variable;
    *variable = -1;
    return fd;
}

static inline void cleanup_free(void *variable)
{
    free(steal_pointer(variable));
}

static inline void cleanup_close(const int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    errno = saved;
}
