/*
 * Tells a signal to kdb alone from one that the command got too. Linux does not say whether a
 * signal was sent to a process or to its group. So an idle process stays in the group, and what
 * reaches that one was sent to the group, or to every process of the job.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Zeroed, it has seen nothing. */
struct witness {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* The `watched` signals are blocked. `command` points into kdb's own arguments. */
void witness_start(struct witness *witness, const sigset_t *watched, char *const *command);

/* Whether it got this signal within the last moments. Each one that it got counts once. */
bool witness_saw(struct witness *witness, int number);

/* `reaped`: the caller has waited for it. */
void witness_stop(struct witness *witness, bool reaped);
