/*
 * The find and tuning records in DIR/IDENTITY/tuning, as files of tuning/bundle.h. They keep the
 * rules of packs: each appears whole, never changes, and goes only after another has its records.
 * `withdrawn` there lists GPU/KEY. Each function takes DIR/IDENTITY. Any step may hang. For one
 * thread.
 */
#pragma once

#include "base/digest_set.h"
#include "share/fold.h"
#include "tuning/set.h"

#define SHARE_RECORDS_DIRECTORY "tuning"

/* Zeroed is empty. */
struct shared_records {
    struct tuning_set set; /* merged, and without what is withdrawn */
    struct withdrawals withdrawn;
    struct vector names;   /* of the files that were read */
    size_t dropped;        /* records in them that are withdrawn */
    struct vector skipped; /* why each of the others could not be read, as strings */
};

void shared_records_free(struct shared_records *records);

/*
 * A missing directory has none. If there is a `seen`, it passes over the files in that, and adds
 * those that it has read.
 */
bool share_records_read(const char *identity, struct digest_set *seen,
                        struct shared_records *records, struct error *err);

bool share_records_is_withdrawn(const struct shared_records *records,
                                const struct tuning_file *file, struct span key);

/* Adds those of a node's records that would win a merge, each with its other half. With
 * `may_fold`, it takes its turn at folding the files. */
bool share_records_publish(const char *identity, const struct tuning_set *own, bool may_fold,
                           size_t *published, struct error *err);

/* `typed` is KEY or GPU/KEY. Sets `found` if the identity has it, or has withdrawn it already. */
bool share_records_withdraw(const char *identity, const char *typed, bool *found,
                            struct error *err);

/* Folds the files into one. `files` gets how many could be read. The others are in the log. */
bool share_records_fold(const char *identity, struct fold_result *result, size_t *files,
                        struct error *err);
