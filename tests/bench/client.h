/* What every benchmark client needs. A client has one thread, and exits at its first error. */
#pragma once

#include <err.h>
#include <time.h>

static inline void *checked(void *memory)
{
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
