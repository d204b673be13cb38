/* The half of `kdb diff` that compares find and tuning records. For one thread. */
#pragma once

#include "kdb/cli/json.h"
#include "tuning/set.h"

/* A side that lacks the record has NULL. All of it is borrowed from the sets. */
struct record_change {
    const struct tuning_file *file;
    const struct tuning_record *old, *new;
};

/*
 * Adds a `struct record_change`, for the caller to free, for each record that differs, in order.
 * Files are paired by name, unless each side has just one.
 */
bool record_diff(struct tuning_set *old, struct tuning_set *new, struct vector *changes,
                 size_t *same, struct error *err);

/* Appends "FILE/KEY", and for tuned parameters "/SOLVER". */
void record_change_path(const struct record_change *change, struct buffer *out);

/* Adds the members beside "change". */
void record_change_put(json_t **object, const struct record_change *change);
