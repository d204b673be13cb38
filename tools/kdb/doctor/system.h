/* Looks for each GPU's system store by the names that MIOpen tries, in its order. */
#pragma once

#include "kdb/doctor/exam.h"

/* `ranks` holds the paths of user databases in temporary directories, or is NULL. */
void system_examine(struct exam *exam, const char *directory, const struct vector *ranks);
void system_examine_file(struct exam *exam, const char *path);
