/*
 * Finds the processes that descend from a job's command, also after kdb has exited.
 *
 * A daemon may leave its session, close its descriptors and overwrite its environment, and a
 * subreaper would have to be the command's parent for as long as the daemon lives. So the command
 * gets a mark that is inherited through all that: a value of the soft RLIMIT_LOCKS, which Linux has
 * not enforced since 2.4.25.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The mark of the job that has this name. 0 is no mark, and no process has it. */
uint64_t descendants_mark_for(const char *name);

/* Marks the calling process. */
void descendants_take_mark(uint64_t mark);

/* A live process with the mark, or 0. `likely` is an earlier result, or 0, and is tried first. */
pid_t descendants_find(uint64_t mark, pid_t likely);
