/*
 * A process in a session of its own, where the terminal's signals do not reach. It runs kdbfs and
 * passes on its messages. When its socket to kdb closes, which SIGKILL does too, it ends the driver
 * and removes the private directory.
 */
#pragma once

#include "kdb/run/config.h"

#include <sys/types.h>

struct supervisor {
    pid_t pid;  /* 0 if there is none */
    int socket; /* to it */
};

/* With a NULL `mountpoint` it only looks after `scratch`. */
bool supervisor_start(struct supervisor *supervisor, const struct run_config *config,
                      const struct source_spec *source, const char *scratch, const char *mountpoint,
                      struct error *err);

/* Waits until the mount answers. Otherwise `err` has the driver's reason. */
bool supervisor_wait(const struct supervisor *supervisor, struct error *err);

/* Waits until it has cleaned up. False if a signal ended the wait: it then finishes on its own. */
bool supervisor_stop(struct supervisor *supervisor);
