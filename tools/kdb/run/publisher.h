/*
 * When to publish, and to take what others have. kdb itself never touches the shared directory
 * here: a short-lived child does, and is given up if the filesystem does not answer. All trouble
 * together gets one warning.
 */
#pragma once

#include "kdb/run/exchange.h"

#include <stdint.h>
#include <sys/types.h>

/* Zeroed, it does nothing. Times are on the steady clock. */
struct publisher {
    const struct run_config *config;
    struct publish_job *job;
    pid_t pid;   /* of the child at work, if positive */
    size_t seen; /* how far that had come */
    int64_t interval, timeout, patience, due, deadline;
    bool imports; /* the caller's to set: new kernels may be files */
    /* Likewise, or NULL: whether the userdb's kernels are known to be the identity's. */
    bool (*is_sure)(void *context);
    void *context;
    struct digest_set *used; /* likewise: as in run/uses.h, or NULL */
    bool hurried, thorough, timed_out, warned;
    bool unseeded;   /* the directory had not answered when the command started */
    bool terminated; /* the job got SIGTERM */
};

/* `given` is --shared, and `config` has an identity. Trouble with the directory is a warning. */
bool publisher_open(struct publisher *publisher, struct run_config *config, const char *given,
                    struct error *err);

/*
 * Once the directories are chosen: takes the packs' keys, the records and rocFFT's kernels. It
 * waits for that, but a directory that falls silent is left to catch up while the command runs.
 */
void publisher_seed(struct publisher *publisher);

/* Likewise the kernels. Whether the mirror can now be read without the shared directory. */
bool publisher_copy_packs(struct publisher *publisher);

/* Never waits. Returns the time until it must be called again, unless a child ends sooner. */
int64_t publisher_poll(struct publisher *publisher, bool got_sigterm);

/* Starts a round that also publishes again what the directory has lost. Never waits. */
void publisher_wind_down(struct publisher *publisher);

/* The last round, and the counts of all of them. */
void publisher_finish(struct publisher *publisher, struct traffic *taken, struct traffic *given);
void publisher_close(struct publisher *publisher);
