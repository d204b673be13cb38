/*
 * A process in a session of its own, which no signal but SIGKILL ends. It runs kdbfs and passes on
 * its messages. When its socket to kdb closes, which SIGKILL does too, it waits for the job's last
 * process, ends the driver and removes the private directory.
 */
#pragma once

#include "kdb/run/config.h"

#include <stdint.h>
#include <sys/types.h>

struct supervisor {
    char *scratch, *mountpoint; /* the private directory, and the name in it */
    int directory;              /* holds its lock, if there is a `scratch` */
    uint64_t mark;              /* for the command to take: see descendants.h */
    pid_t pid;                  /* 0 if there is none */
    int socket;                 /* to it */
};

/* Fills the zeroed `supervisor`. Unless it `mounts`, it only looks after the private directory. */
bool supervisor_start(struct supervisor *supervisor, const struct run_config *config,
                      const struct source_spec *source, bool mounts, struct error *err);

/* Waits until the mount answers. Otherwise `err` has the driver's reason. */
bool supervisor_wait(const struct supervisor *supervisor, struct error *err);

/* The caller has reaped it, so it was killed, and perhaps the driver with it. */
void supervisor_was_killed(struct supervisor *supervisor);

/*
 * Waits until it has cleaned up, or stays behind for processes that the command left. After a
 * signal it may finish on its own. May be called again.
 */
void supervisor_stop(struct supervisor *supervisor);
