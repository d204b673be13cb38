/* What Find costs this user: the tuning directory, its files, and the problems in them. */
#pragma once

#include "kdb/doctor/exam.h"

void records_examine(struct exam *exam, const char *directory);

/* One find or tuning file, the user's or AMD's. */
void records_examine_file(struct exam *exam, const char *path);

/* Explains the search at each new shape, for the directory that MIOpen would choose. */
void records_explain(struct exam *exam);
