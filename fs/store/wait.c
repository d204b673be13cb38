#include "store/wait.h"

#include "base/clock.h"
#include "base/interrupt.h"

#define PAUSE (2 * MILLISECOND)

static _Thread_local bool waiting = true;

bool store_set_waiting(bool waits)
{
    bool waited = waiting;
    waiting = waits;
    return waited;
}

void store_restore_waiting(const bool *waited)
{
    waiting = *waited;
}

bool store_wait(int tries, struct error *err)
{
    return waiting && tries < 5 * SECOND / PAUSE ? interrupt_sleep(PAUSE, err) : refuse(err, EBUSY);
}
