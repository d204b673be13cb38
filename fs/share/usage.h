/*
 * When a cache and each of its kernels were last used: a directory of text files, in an identity's
 * directory and in a userdb's state alike. docs/formats.md has the format. Each run adds a file,
 * and now and then one folds them, with no lock. To lose one costs only precision. For one thread.
 */
#pragma once

#include "base/digest_set.h"
#include "store/types.h"

#define USAGE_DIRECTORY ".use"

enum usage_fact {
    USAGE_VERSION,
    USAGE_LIBRARY,
    USAGE_STORES, /* SOURCE, for the stores beneath the cache */
    USAGE_FACTS
};

/* Zeroed is empty. Times are in seconds since 1970. */
struct usage {
    int64_t time;                     /* of the last run */
    struct buffer facts[USAGE_FACTS]; /* as the last run that knew each had it */
    int64_t fact_times[USAGE_FACTS];
    struct buffer uses;
    bool sorted;
};

void usage_free(struct usage *usage);
uint64_t usage_digest(const struct store_key *key);
void usage_add(struct usage *usage, uint64_t digest, int64_t time);

/* Adds the uses of `other`, and its stores unless there are some. */
void usage_merge(struct usage *usage, const struct usage *other);

/* 0 if it is unknown. */
int64_t usage_time_of(struct usage *usage, uint64_t digest);

/* Adds one file's text. What cannot be understood is passed over. */
void usage_parse(struct usage *usage, struct span text);

/* Each of these takes the directory that holds USAGE_DIRECTORY. A missing one records nothing. */
bool usage_read(struct usage *usage, const char *cache, struct error *err);
bool usage_record(struct usage *usage, const char *cache, struct error *err);

/* Folds the files, forgets the uses before `since`, and leaves the mark for usage_was_pruned. */
bool usage_prune(const char *cache, int64_t since, struct error *err);
bool usage_was_pruned(const char *cache);

/* These two go by the names that usage_record gives. The second leaves any other file. */
bool usage_exists(const char *cache);
void usage_remove(int cache);
