/*
 * The driver as a process: its limits, its signals, and its way into the background. The command
 * that the user ran ends only when the mount answers or has failed.
 */
#pragma once

#include "base/error.h"

struct daemon {
    int parent; /* a pipe to the waiting command */
    int null;   /* /dev/null */
};

/* Sets up limits, signals and the standard descriptors. Call it before any file is opened. */
bool daemon_prepare(bool foreground, struct error *err);

/*
 * Forks, and returns in the child only, which still has the terminal. The parent exits: with 0
 * after daemon_detach, else as the child did. Call it before any thread or SQLite connection
 * exists.
 */
bool daemon_fork(struct daemon *daemon, struct error *err);

/* Leaves the terminal for syslog, and lets the parent go. Once, from any thread. */
void daemon_detach(struct daemon *daemon);

/* Holds back SIGTERM, SIGINT and SIGHUP from this thread, and from those it starts meanwhile. */
void daemon_hold_signals(bool hold);
