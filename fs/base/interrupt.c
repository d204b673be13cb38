#include "base/interrupt.h"

#include "base/clock.h"

#include <stdatomic.h>

static atomic_bool stopping;

static _Thread_local struct {
    bool (*is_interrupted)(void *context);
    void *context;
} watch;

void interrupt_all(void)
{
    stopping = true;
}

void interrupt_watch(bool (*is_interrupted)(void *context), void *context)
{
    watch.is_interrupted = is_interrupted;
    watch.context = context;
}

bool interrupt_check(struct error *err)
{
    bool interrupted = stopping || (watch.is_interrupted && watch.is_interrupted(watch.context));
    return !interrupted || refuse(err, EINTR);
}

bool interrupt_sleep(int64_t duration, struct error *err)
{
    if (!interrupt_check(err))
        return false;
    clock_sleep(duration);
    return true;
}
