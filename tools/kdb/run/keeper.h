/*
 * Keeps the job's user database open while the job only loads. From ROCm 6.2, MIOpen opens it for
 * each load, and whoever opens it alone makes, recovers and deletes a WAL: a fifth of a load's
 * time. After a save it lets go, so that the rows reach the file itself as they would without kdb.
 */
#pragma once

#include "kdb/run/userdb.h"

/* Set `directory`, which may be NULL, and zero the rest. No store of it may cross a fork. */
struct keeper {
    char *directory; /* where MIOpen looks */
    struct vector stores;
    int64_t interval;
};

/* Never waits for another program. Returns the milliseconds until it is due again, or -1. */
int keeper_poll(struct keeper *keeper);
void keeper_stop(struct keeper *keeper);
