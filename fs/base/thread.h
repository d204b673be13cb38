#pragma once

#include "base/error.h"

#include <pthread.h>

/* Starts a named thread with all signals blocked, so that they reach whoever waits for them. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
                  struct error *err);

/* How many cores this process may run on. */
unsigned thread_count_cores(void);
