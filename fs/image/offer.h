/*
 * What a job's MIOpen gets when it asks for its system store, at a cost that follows use. It leaves
 * out the user database that MIOpen opens itself, so a save changes nothing here. If only the store
 * of the bare job remains, MIOpen gets that very file. It needs no catalog. Any thread may call.
 */
#pragma once

#include "image/stock_rows.h"

struct offer;

/* Its strings outlast the offer. */
struct offer_config {
    const struct source_spec *spec;
    const char *userdb, *mountpoint;
    const char *indexes; /* a directory to keep them in */
    const char *opened;  /* where MIOpen looks for its user database, or NULL if that is unknown */
    const char *sysdb;   /* where the bare job looks for its store, or NULL */
    const char *uses;    /* as in stock_rows.h */
    bool needs_count;    /* as in source/sysdb.h */
};

/* Reads no key. It fails where catalog_open would, for a named file that cannot be used. */
struct offer *offer_open(const struct offer_config *config, struct error *err);

/* Its images must have been freed. NULL is allowed. */
void offer_close(struct offer *offer);

/* Zeroed is empty. */
struct offered {
    uint64_t tag;        /* the same for as long as the same thing is offered under a name */
    char *link;          /* the real store, */
    struct stock *stock; /* or else what to make an image of */
};

void offered_free(struct offered *offered);

/* Refuses with ENOENT if no store has the arch. */
bool offer_find(struct offer *offer, const struct target *target, struct offered *offered,
                struct error *err);
struct image *offer_image(struct offer *offer, const struct offered *offered, struct error *err);

/* Adds each arch once, in order; of a pack, only the first. The caller frees the items. */
bool offer_archs(struct offer *offer, struct vector *names, struct error *err);
