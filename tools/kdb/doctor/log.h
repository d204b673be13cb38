/* Explains a job's log: each distinct warning or error once, and the keys that missed. */
#pragma once

#include "kdb/cli/log_keys.h"
#include "kdb/doctor/exam.h"

/* Reports the messages, and fills `keys`. It fails only if the file cannot be read. */
bool log_examine(struct exam *exam, const char *path, struct logged_keys *keys, struct error *err);

/* Compares them with SOURCE, or if that is NULL with the stores that MIOpen would use. */
void log_examine_keys(struct exam *exam, const char *path, struct logged_keys *keys,
                      const char *source);
