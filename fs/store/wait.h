/* Waiting for another program's lock on a store. Callable from any thread. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

/* Until the end of the enclosing block, this thread gets EBUSY at once where it would wait. */
#define STORE_NO_WAIT                                                                              \
    AUTO(store_restore_waiting) __attribute__((unused)) bool waited = store_set_waiting(false)

/* Returns the earlier setting. */
bool store_set_waiting(bool waits);
void store_restore_waiting(const bool *waited);

/* For formats: sleeps after `tries` retries. Refuses with EBUSY after 5 s, or with EINTR. */
bool store_wait(int tries, struct error *err);
