/*
 * The state of one `kdb doctor`. It has one thread and changes no file.
 *
 * The exam owns every string and list item. When memory runs out a string is "", an item is left
 * out, and `out_of_memory` is set. Only report_show tests that, so checks need no error paths.
 */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "miopen/model.h"

struct exam {
    struct vector targets;       /* `struct target`: from --expect, else sysfs; may be empty */
    bool expects;                /* --expect was given */
    const char *expected_place;  /* the directory in --expect, or NULL */
    const char *expected_tuning; /* the same for a user's find or tuning file */
    bool expected_in_cache;      /* --expect named a user database */
    bool examines_machine;       /* and not just a SOURCE */
    bool has_log;                /* --log was given */
    bool moves_tuning;           /* the cure for the user cache moves the tuning directory too */
    bool warned;                 /* --expect is one of MIOpen's warnings */
    struct model model;
    const char *home, *temporary; /* the user's own, for cures */

    struct vector remarks, allocations;
    size_t findings; /* among the remarks */
    bool out_of_memory;
};

void exam_free(struct exam *exam);

/* Takes a string from malloc. NULL counts as a failed allocation. */
const char *exam_own(struct exam *exam, char *text);

/* The same, where NULL means "none" and stays NULL. */
const char *exam_own_optional(struct exam *exam, char *text);

#define exam_text(exam, ...) exam_own(exam, text_format(__VA_ARGS__))
const char *exam_buffer(struct exam *exam, const struct buffer *buffer);

/* What comes before the last slash. */
const char *exam_parent(struct exam *exam, const char *path);

/* Adds a copy of `item` to `list`. */
void exam_add(struct exam *exam, struct vector *list, const void *item, size_t size);
