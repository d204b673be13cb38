/* What the files of `kdb verify` share. For one thread, which starts others as it needs them. */
#pragma once

#include "base/vector.h"
#include "source/source.h"

/* What comes of a fault. */
enum effect {
    EFFECT_NONE,
    EFFECT_THROWS,
    EFFECT_LOADS,
    EFFECT_MISSES,
    EFFECT_UNREADABLE, /* a row that MIOpen never reads as it is stored */
    EFFECT_UNUSABLE,   /* a whole file */
    EFFECT_DAMAGED,    /* a database's structure */
};

/* One allocation, for free. */
struct finding {
    enum effect effect;
    const char *store, *cause;
    const char *path; /* in the tree; NULL unless it is about a row */
    int64_t id;       /* of that row */
};

struct report {
    struct vector findings;
    size_t stores, rows;
};

/* Copies `finding`. A file's name at the start of its cause is left out. */
bool report_add(struct report *report, const struct finding *finding, struct error *err);

/* Checks the database and each of its rows. A fault is no failure: it goes into the report. */
bool verify_store(const struct source_file *file, struct report *report, struct error *err);

/* A row's fault, if `effect` is not EFFECT_NONE. */
struct fault {
    enum effect effect;
    bool lacks_hash; /* it is in a kern_db table from before MIOpen kept checksums */
    struct error why;
};

/* `arch` is empty if unknown. From any thread. */
bool verify_row(struct store *store, const struct store_key *key, const char *arch,
                struct fault *fault, struct error *err);

/* Appends the path that the row has in the tree, or would have if nothing hid it. */
void verify_row_path(const struct store *store, const struct store_key *key, const char *arch,
                     struct buffer *path);
