/*
 * A `.kdbt` file: the records of several user files in one, so that a find line and its tuned
 * parameters appear together. It is text, and never changes once it has a name.
 *
 *     kdbfs-tuning 1 SIZE MD5           of all that follows this line
 *     file gfx942130.HIP.3_4_0_.ufdb.txt
 *     KEY=...                           as in MIOpen's own text files, also for a database
 *
 * For one thread.
 */
#pragma once

#include "tuning/set.h"

#define BUNDLE_EXTENSION ".kdbt"

/* Sorts the set, and fills the empty `out`. */
bool tuning_bundle_print(struct tuning_set *set, struct buffer *out, struct error *err);

/* Fills the empty set, which borrows from `bytes`. Any fault is EIO, and costs all of it. */
bool tuning_bundle_parse(struct tuning_set *set, struct span bytes, struct error *err);

/* Whether the file starts as one does. */
bool tuning_bundle_probe(const char *path);

/* As tuning_bundle_parse, of an open file. */
bool tuning_bundle_read(struct tuning_set *set, int fd, const char *path, struct error *err);
