/* Which GPU's files MIOpen wants: by its own warning, by the model, or by the names on disk. */
#pragma once

#include "kdb/doctor/exam.h"
#include "miopen/target.h"

/* Of a file with one of MIOpen's own names, and not of a renamed copy. */
bool target_parse_exactly(const char *path, struct target *target);

/* Whether the name has the target's arch, and its CU count if that is known. */
bool is_database_for(const char *path, const struct target *target);

/* Adds each `struct target` that the names of `paths` stand for, unless it is there. */
void targets_infer(struct exam *exam, struct vector *targets, const struct vector *paths);

/* Whether a file's name has the arch of one of the exam's targets, or there is no target. */
bool targets_have(const struct exam *exam, const char *name);

/* "gfx908, 120 CUs". */
const char *target_in_words(struct exam *exam, const struct target *target);

/* The path of a store or a tuning file in a line of MIOpen's. It is empty if there is none. */
struct span expect_file_in(struct span line);

/* Takes the GPU from such a path, if nothing else tells it. */
void expect_from_log(struct exam *exam, const char *name);

bool expect_parse(struct exam *exam, const char *text, struct error *err);
void expect_from_model(struct exam *exam);
