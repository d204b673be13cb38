/* Chooses where a run keeps its kernels and its state, so that no other MIOpen's are among them. */
#pragma once

#include "kdb/run/config.h"

/* Refuses a --userdb that is a wrong call, whatever the state of the machine. */
bool placement_check_given(const char *given, struct error *err);

/* Picks and makes the directories, and finds MIOpen's own cache. `given` is --userdb, or NULL. */
bool placement_choose(struct run_config *config, const char *given, struct error *err);

/*
 * Records the `library` that the job has loaded, if there is no record yet. False if another
 * library has taken the userdb since the start.
 */
bool placement_confirm(const struct run_config *config, const char *library);

/* After a job that did not load the expected library: takes back this run's claim for that. */
void placement_disown(const struct run_config *config);
