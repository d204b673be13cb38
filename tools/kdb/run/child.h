/*
 * Runs the command as if kdb were not there. It stays in kdb's process group, so the terminal
 * signals it directly, and job control works. Any other signal that missed it is passed on.
 */
#pragma once

#include "base/vector.h"
#include "kdb/run/serve.h"

/*
 * Makes the signals that end a program do so for PID 1 too. Until child_run, they end kdb. A write
 * past the limit on file sizes becomes an error, for kdb alone.
 */
void child_prepare(void);

struct child_config {
    char *const *command;
    const struct vector *settings; /* "NAME=value", or "NAME" to unset */
    struct service *service;

    /* Work for meanwhile. It never waits, and returns the time until it must be called again. */
    int64_t (*poll)(void *context, bool got_sigterm);
    void *context;
};

/*
 * Runs the command to its end, and gives its wait status. One that cannot be run exits 126 or 127.
 * Afterwards signals stay blocked, and SIGINT or SIGTERM ends every wait (base/interrupt.h). Fails
 * only if there is no process to be had, and has then changed nothing.
 */
bool child_run(const struct child_config *config, int *status, struct error *err);

/* Becomes the command, or exits 126 or 127. */
_Noreturn void child_exec(char *const *command);

/* The exit status for a command that execvp refused with `code`. */
int child_refusal(const char *name, int code, struct error *err);

/* Ends kdb by the same signal as the command, or returns the status to exit with. */
int child_mirror(int status);
