/* Time, as signed nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* The coarsest timestamps in use. A second change within one tick leaves no trace in them. */
#define TIMESTAMP_TICK (2 * SECOND)

/* Saturates outside the years 1678 to 2262. */
static inline int64_t clock_from_timespec(struct timespec time)
{
    const int64_t limit = INT64_MAX / SECOND - 1;
    int64_t seconds = time.tv_sec > limit ? limit : time.tv_sec < -limit ? -limit : time.tv_sec;
    return seconds * SECOND + time.tv_nsec;
}

static inline struct timespec clock_to_timespec(int64_t time)
{
    int64_t nanoseconds = time % SECOND;
    return nanoseconds < 0 ? (struct timespec){time / SECOND - 1, nanoseconds + SECOND}
                           : (struct timespec){time / SECOND, nanoseconds};
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_from_timespec(now);
}

/* For timestamps. */
static inline int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* For intervals and deadlines. */
static inline int64_t clock_steady(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline void clock_sleep(int64_t duration)
{
    struct timespec pause = clock_to_timespec(duration);
    nanosleep(&pause, NULL);
}
