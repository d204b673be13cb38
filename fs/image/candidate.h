/* One file among those that a job is offered. Under the offer's lock, but for reading its store. */
#pragma once

#include "miopen/target.h"
#include "source/source.h"

#include <stdatomic.h>

struct candidate {
    struct source_file file; /* with its own strings */
    bool is_users;           /* it lies in the userdb */
    struct store *store;     /* NULL until it is opened, then fixed */
    struct target target;    /* of that; for a pack, of its first key */
    bool refused, warned;    /* it cannot be used as it is now */
    atomic_bool has_misfit;  /* the log has said so */
    unsigned references;
};

struct candidate *candidate_new(const struct source_file *file, bool is_users, struct error *err);
void candidate_unref(struct candidate *candidate);

/* Drops the reference to each, and frees the vector. */
void candidates_free(struct vector *candidates);

/* Whether a database is being made, written or replaced, so that a later try may do better. */
bool candidate_may_recover(const struct candidate *candidate, const struct error *err);

/* Does nothing if it is open. It waits for no other program. */
bool candidate_open(struct candidate *candidate, struct error *err);

/* Opens it if need be, with one warning for trouble that will last. */
bool candidate_is_usable(struct candidate *candidate);

/* Whether it may have kernels of `arch`. It opens no user database whose name rules that out. */
bool candidate_may_have(struct candidate *candidate, const char *arch);
