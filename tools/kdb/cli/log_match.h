/* Finds a log's keys among the files of a SOURCE, also where saving it has changed their spaces. */
#pragma once

#include "kdb/cli/files.h"
#include "kdb/cli/log_keys.h"

/* Adds the files that the log mentions, in order, and sets `found` or `trouble` for its keys. */
bool log_match(struct logged_keys *log, const struct files *files, struct vector *matched,
               struct error *err);
