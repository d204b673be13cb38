/* A problem as people see it: a find line with its tuned parameters, or parameters alone. */
#pragma once

#include "kdb/cli/json.h"
#include "tuning/set.h"

/* All of it is borrowed from a set. */
struct listed_problem {
    const struct tuning_file *file;
    struct span key;
    const struct tuning_record *line; /* NULL if there are only parameters, or no usable line */
    const struct tuning_record *parameters; /* the first of them, or NULL */
};

/* The problem of a key that `file` has. */
struct listed_problem problem_at(const struct tuning_set *set, struct tuning_file *file,
                                 struct span key);

/* Those of the fastest solver, or NULL. */
const struct tuning_record *problem_best_parameters(const struct listed_problem *problem);

/* Whether the fastest solver is one of MIOpen's slow last resorts. */
bool problem_is_naive(const struct listed_problem *problem);

/* Appends its shape, or for a key of an unknown form the key. */
void problem_add_shape(const struct listed_problem *listed, struct buffer *out);

/* As problem_driver. */
bool problem_add_driver(const struct listed_problem *listed, struct buffer *out);

/* Appends the milliseconds of a find line as MIOpen wrote them. */
void problem_add_time(const struct tuning_record *line, struct buffer *out);

json_t *problem_to_json(const struct listed_problem *problem);
