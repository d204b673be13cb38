/*
 * How a running MIOpen guards a user text file, and learns that it has changed. It takes a POSIX
 * lock on a file in its temporary directory for each look-up and write, and reads the file again
 * when NAME.time says so. For one thread.
 */
#pragma once

#include "base/error.h"

/* MIOpen's directory of user files. The strings are borrowed. */
struct tuning_directory {
    const char *path;
    const char *spelling;  /* as MIOpen has it, with no final slash: the locks' names hash that */
    const char *temporary; /* MIOpen's temporary directory */
};

struct tuning_lock {
    int fds[2];  /* ROCm 7.2 alone keeps its locks beside the files */
    bool in_use; /* a MIOpen on this machine may have the file in memory */
};

#define AUTO_TUNING_LOCK(variable)                                                                 \
    AUTO(tuning_unlock) struct tuning_lock variable = {{-1, -1}, false}

/*
 * Unless it is to `make` the lock, it takes only one that MIOpen has made. Fails with EBUSY after a
 * few seconds, or EINTR. Where no lock can be had, MIOpen has none either, and it succeeds.
 */
bool tuning_lock(struct tuning_lock *lock, const struct tuning_directory *directory,
                 const char *name, bool make, struct error *err);
void tuning_unlock(struct tuning_lock *lock);

/* Under the lock. Makes each running MIOpen read the file again. */
bool tuning_stamp(int directory, const char *name);

/* A stamp from another machine or an earlier boot makes MIOpen read the file at each look-up. */
bool tuning_stamp_is_ahead(int directory, const char *name);
