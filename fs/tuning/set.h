/*
 * Find and tuning records in memory, by file name and key, and how sets of them merge. The result
 * does not depend on the order:
 *
 *   - Only files of one name merge.
 *   - A find line stays whole, since times from two machines do not compare. The one with the
 *     lowest best time wins, and then the lower bytes.
 *   - Tuned parameters add up, solver by solver. A time holds only for the parameters that it was
 *     measured with, so in a conflict those win whose find line did, and then the lower bytes.
 *
 * For one thread.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/table.h"
#include "base/vector.h"
#include "tuning/name.h"

#define TUNING_FILES_MAX 1024 /* names in a set */

/* A find line, or one solver's parameters. The spans are borrowed from a set's text. */
struct tuning_record {
    struct span key;
    struct span solver; /* of a find line, the fastest */
    struct span value;  /* what follows the "=", or the parameters */

    /* The best time and the value of the find line that it is, or came with; else INFINITY. */
    float time;
    struct span basis;

    struct tuning_record *next; /* the key's other solvers, in order of name */
};

struct tuning_file {
    struct tuning_name parts; /* of `name`, but `kind` and `sqlite` are what the file holds */
    struct vector records;    /* the first of each key, as they came */
    struct table index;
    char name[];
};

/* Zeroed is empty. */
struct tuning_set {
    struct vector files; /* in order of name */
    struct vector texts; /* what the records point into, unless they are borrowed */
    struct arena arena;
};

#define AUTO_TUNING_SET AUTO(tuning_set_free)

void tuning_set_free(struct tuning_set *set);

/* The file of that name, or NULL. The second adds an empty one if there is none. */
struct tuning_file *tuning_set_find(const struct tuning_set *set, const char *name);
struct tuning_file *tuning_set_add(struct tuning_set *set, const char *name, enum tuning_kind kind,
                                   bool sqlite, struct error *err);

/* The file of the other kind that the same MIOpen reads along with `file`, or NULL. */
struct tuning_file *tuning_set_partner(const struct tuning_set *set,
                                       const struct tuning_file *file);

/* Moves all of `from`, which is one machine's or the result of a merge, into `into`. */
bool tuning_set_merge(struct tuning_set *into, struct tuning_set *from, struct error *err);

/* Adds one record to the file with the name of `like`, by the rules above. It borrows the spans. */
bool tuning_put(struct tuning_set *set, const struct tuning_file *like,
                const struct tuning_record *record, struct error *err);

/* These take a NULL `file`, and give NULL if there is none. The first record of the key: */
struct tuning_record *tuning_lookup(struct tuning_file *file, struct span key);
/* The one that `like` would be in conflict with: */
struct tuning_record *tuning_rival(struct tuning_file *file, const struct tuning_record *like);
/* The first of the parameters in `perf` for the problem of a find key: */
struct tuning_record *tuning_parameters(struct tuning_file *perf, struct span find_key);

bool tuning_wins(const struct tuning_record *record, const struct tuning_record *rival);

/* Of the file's name and all that the record says. */
uint64_t tuning_digest(const struct tuning_file *file, const struct tuning_record *record);

/* Orders the records by key. */
void tuning_sort(struct tuning_file *file);

/* Appends the file's lines. */
void tuning_print(const struct tuning_file *file, struct buffer *out);

/*
 * Steps through every record of a set:
 *
 *     for (struct tuning_walk at = {.set = set}; tuning_next(&at);)
 */
struct tuning_walk {
    const struct tuning_set *set;
    struct tuning_file *file;
    struct tuning_record *record;
    size_t files_done, keys_done;
};

bool tuning_next(struct tuning_walk *walk);
size_t tuning_count(const struct tuning_set *set);
