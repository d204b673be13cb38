/* The faults that `kdb verify` has found, kept as the text or JSON to print. For one thread. */
#pragma once

#include "base/buffer.h"
#include "kdb/cli/json.h"

/* What comes of a fault. */
enum effect {
    EFFECT_NONE,
    EFFECT_THROWS,
    EFFECT_LOADS,
    EFFECT_MISSES,
    EFFECT_UNREADABLE, /* a row that MIOpen never reads as it is stored */
    EFFECT_UNUSABLE,   /* a whole file */
    EFFECT_DAMAGED,    /* a database's structure */
    EFFECT_IGNORED,    /* a line of a find or tuning file, as is the next */
    EFFECT_MISLEADS,
};

struct finding {
    enum effect effect;
    const char *store, *cause;
    const char *path; /* in the tree; NULL unless it is about a row */
    int64_t id;       /* of that row */
    size_t line;      /* 0 unless it is about a find or tuning record */
    struct span key;  /* that record's, if it has one */
};

/* Zeroed is empty, and prints as text. */
struct report {
    bool as_json;
    size_t stores, rows, faults;
    size_t record_files, records, bad_lines;
    bool salvageable; /* `kdb merge --salvage` would get round one of the faults */
    json_t *array;
    struct buffer text;
};

void report_free(struct report *report);

/* A failed allocation shows when the report is printed. */
void report_add(struct report *report, struct finding finding);
bool report_print(struct report *report, struct error *err);
