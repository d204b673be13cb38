/* Collects the doctor's findings and notes, and prints them for people or as JSON. */
#pragma once

#include "kdb/doctor/exam.h"

/* `kind` is a constant for scripts. `subject` is a path or a name; `cure` is a command or NULL. */
void report_remark(struct exam *exam, bool is_finding, const char *kind, const char *subject,
                   const char *cure, const char *text);

/* These end in a format and its values. A finding makes the exit status 1, and a note does not. */
#define report_finding(exam, kind, subject, cure, ...)                                             \
    report_remark(exam, true, kind, subject, cure, exam_text(exam, __VA_ARGS__))
#define report_note(exam, kind, subject, cure, ...)                                                \
    report_remark(exam, false, kind, subject, cure, exam_text(exam, __VA_ARGS__))

enum report_style {
    REPORT_BRIEF,
    REPORT_VERBOSE, /* with the notes that ask for nothing */
    REPORT_JSON
};

bool report_show(struct exam *exam, enum report_style style, struct error *err);
