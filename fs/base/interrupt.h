/*
 * Lets a signal end a wait for another program. Whoever waits calls interrupt_sleep between tries.
 * Callable from any thread.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* Ends every wait of this process, now and later. Safe in a signal handler. */
void interrupt_all(void);

/* This thread's waits also end once `is_interrupted` says so. NULL stops asking. */
void interrupt_watch(bool (*is_interrupted)(void *context), void *context);

/* Refuses with EINTR if this thread's waits are to end. */
bool interrupt_check(struct error *err);

/* Sleeps for a short `duration`, or refuses with EINTR. */
bool interrupt_sleep(int64_t duration, struct error *err);
