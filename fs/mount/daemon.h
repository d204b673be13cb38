/*
 * The driver as a process: its limits, its signals, and its way into the background. The command
 * that the user ran ends only when the mount answers or has failed.
 */
#pragma once

#include "mount/options.h"

/* Sets up limits, signals and the standard descriptors. Call it before any file is opened. */
bool daemon_prepare(const struct options *options, struct error *err);

/*
 * Forks, and returns in the child only, which still has the terminal. The parent exits: with 0
 * after daemon_report_ready, else as the child did. Call it before any thread or SQLite connection
 * exists.
 */
bool daemon_fork(struct error *err);

/* Tells whoever waits that the mount answers. A forked child leaves the terminal for syslog. */
void daemon_report_ready(void);

/* Tells whoever still waits why there will be no mount. */
void daemon_report_failure(const struct error *err);

/*
 * From now on SIGTERM, SIGINT and SIGHUP do not end the process. They make the returned descriptor
 * readable, and a second later end every wait (base/interrupt.h). For a supervised driver, only
 * the end of standard input does that. -1 on failure.
 */
int daemon_catch_signals(const struct options *options, struct error *err);
