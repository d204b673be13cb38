#include "source/interval.h"

#include "base/clock.h"
#include "base/log.h"
#include "miopen/places.h"

#include <stdlib.h>
#include <sys/random.h>

#define SECONDS_MIN 0.01
#define SECONDS_MAX 86400.0

int64_t interval_from(const char *variable, int64_t usual)
{
    const char *text = places_variable(variable);
    if (!text)
        return usual;
    char *end;
    double seconds = strtod(text, &end);
    if (!*end && seconds >= SECONDS_MIN && seconds <= SECONDS_MAX)
        return (int64_t)(seconds * (double)SECOND);
    log_warning("%s=%s: not a number of seconds from %g to %g; using %d", variable, text,
                SECONDS_MIN, SECONDS_MAX, (int)(usual / SECOND));
    return usual;
}

int64_t interval_jitter(int64_t interval)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) < 0)
        random = (uint64_t)clock_wall();
    return interval - interval / 12 + (int64_t)(random % (uint64_t)(interval / 6 + 1));
}

int64_t interval_between_polls(void)
{
    return interval_from("KDBFS_POLL_SECONDS", 60 * SECOND);
}
