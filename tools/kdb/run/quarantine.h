/*
 * For a job in which another MIOpen reached the userdb. No row says which library saved it, so all
 * that are newer than the job's start are suspect. A mark in the state directory says so to other
 * ranks, and to the next run if this one is killed.
 */
#pragma once

#include "kdb/run/census.h"

/* `trusted` is the census at the start. An earlier mark stays. */
void quarantine_mark(const struct run_config *config, struct digest_set *trusted);

/* While it is, nothing may be published. */
bool quarantine_is_marked(const struct run_config *config);

/* Sets the suspect rows aside, and then removes the mark. */
bool quarantine_clear(const struct run_config *config, struct error *err);
