/* Which GPU's files MIOpen wants: by its own warning, by the model, or by the names that are there.
 */
#pragma once

#include "kdb/doctor/exam.h"
#include "miopen/target.h"

/* Adds each `struct target` that the names of `paths` stand for, unless it is there. */
void targets_infer(struct exam *exam, struct vector *targets, const struct vector *paths);

/* "gfx908, 120 CUs". */
const char *target_in_words(struct exam *exam, const struct target *target);

bool expect_parse(struct exam *exam, const char *text, struct error *err);
void expect_from_model(struct exam *exam);
