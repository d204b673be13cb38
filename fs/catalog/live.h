/*
 * An arch's kernels as a plain list, for programs that have no tree. The caller holds no lock.
 */
#pragma once

#include "catalog/catalog.h"

struct live_rows {
    struct catalog *catalog;
    struct vector rows; /* `struct row`, each with a reference */
};

/* Adds every `struct arch`. They last as long as the catalog. */
bool live_archs(struct catalog *catalog, struct vector *archs, struct error *err);

/* For each key, the row that MIOpen would load, in the stores' order. Free it after a failure too.
 */
bool live_rows_list(struct catalog *catalog, const struct arch *arch, struct live_rows *list,
                    struct error *err);
void live_rows_free(struct live_rows *list);

/* Appends the row's kernel_name. Its args are those of its entry. */
bool live_name(struct catalog *catalog, const struct row *row, struct buffer *name,
               struct error *err);

/* A number that holds, from run to run, while the row's key and bytes do. Decodes nothing. */
bool live_fingerprint(struct catalog *catalog, struct row *row, uint64_t *fingerprint,
                      struct error *err);

/* Fixed. */
struct store *live_store(const struct row *row);
