/*
 * An ordered map over all cores: items are worked on by many threads, and their results are
 * collected by the calling thread, in order. Workers stay a bounded distance ahead of it.
 */
#pragma once

#include "base/error.h"

/* One item, as `work` and `collect` see it. */
struct parallel_item {
    size_t index;
    unsigned worker; /* below parallel_workers(); no two items have the same one at once */
    void *result;    /* `result_size` bytes, zeroed at first */
    size_t weight;   /* set by `work`: the bytes that the result holds on to */
};

/* False, with `err` set, ends the whole job. */
typedef bool parallel_step(void *context, struct parallel_item *item, struct error *err);

struct parallel_job {
    size_t count;
    size_t result_size;
    void *context;
    parallel_step *work;
    parallel_step *collect;        /* may be NULL */
    void (*release)(void *result); /* may be NULL; gets each result that `work` was given */
};

/* The number of cores that this process may use. It does not change. */
unsigned parallel_workers(void);

/* The failure reported is that of the lowest index, as if one thread had done it all. */
bool parallel_map(const struct parallel_job *job, struct error *err);
