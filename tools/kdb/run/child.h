/*
 * Runs the command as if kdb were not there. It stays in kdb's process group, so the terminal
 * signals it directly, and job control works.
 */
#pragma once

#include "base/vector.h"
#include "kdb/run/publisher.h"

/* Makes the signals that end a program do so for PID 1 too. Until child_run, they end kdb. */
void child_prepare(void);

/*
 * Runs the command to its end, and gives its wait status. `settings` are "NAME=value", or "NAME"
 * to unset. A command that cannot be run exits 126 or 127. Afterwards signals stay blocked, and
 * SIGINT or SIGTERM ends every wait (base/interrupt.h).
 */
bool child_run(char *const *command, const struct vector *settings, struct publisher *publisher,
               int *status, struct error *err);

/* The exit status for a command that execvp refused with `code`. */
int child_refusal(const char *name, int code, struct error *err);

/* Ends kdb by the same signal as the command, or returns the status to exit with. */
int child_mirror(int status);
