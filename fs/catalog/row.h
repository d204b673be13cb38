/* The rows at an entry. As in entry.h, all but fixed fields need the catalog's lock. */
#pragma once

#include "base/audience.h"
#include "catalog/catalog.h"
#include "catalog/entry.h"
#include "store/store.h"

#include <sys/queue.h>

/* A row that is not under one of MIOpen's keys: another library's, or see catalog/private_key.h.
 * Fixed. */
struct private_key {
    struct key_hint hint;
    struct span name, args; /* its key in the store */
};

/* One row of one store. Once unlisted it stays readable, through references, while it can. */
struct row {
    struct row *next;
    struct entry *entry;             /* fixed */
    struct layer *layer;             /* fixed */
    struct private_key *private_key; /* fixed; NULL if MIOpen can load it */
    int64_t id;                      /* fixed */
    LIST_ENTRY(row) in_layer;
    struct content *cached;
    struct object_info info; /* fixed once measured */
    uint32_t references;
    uint32_t holds;
    bool listed : 1;
    bool measured : 1;
    bool damaged : 1;  /* it has no usable size or md5 */
    bool reported : 1; /* its damage is in the log */
    bool examined : 1; /* `misfit` is known */
    bool misfit : 1;   /* see row_fits */
    bool loading : 1;
    bool seen : 1; /* by the scan under way */
};

/* NULL is allowed. */
struct row *row_ref(struct row *row);
void row_unref(struct catalog *catalog, struct row *row);

/* A held row's content stays in memory, as far as the cache's limit allows. */
void row_hold(struct catalog *catalog, struct row *row);
void row_release(struct catalog *catalog, struct row *row);

/* These three are fixed. The path is as the user knows it. */
enum row_state row_state(const struct row *row);
const char *row_store_path(const struct row *row);
bool row_is_changeable(const struct row *row); /* programs replace its store's rows in place */

/* Who may read its store; everybody, unless the catalog is `shared`. The observer hears changes. */
struct audience row_audience(const struct row *row);

/* Whether the row is in its arch's user database, on its way there, or in a companion. */
bool row_is_user(const struct row *row);

/* Whether the two are known to have the same bytes. Either may be NULL. */
bool row_same_content(const struct row *a, const struct row *b);

/* What is known of a row's key, for a file that moves. It is valid while an edit is open. */
bool row_key_hint(struct catalog *catalog, const struct row *row, struct key_hint *hint,
                  struct error *err);

/* The row to serve to MIOpen, or NULL. It passes over those known to be misfits. */
struct row *entry_live_row(const struct entry *entry);

/* What a new file there would stand in for: the first live row that is not the user's, else that.
 */
struct row *entry_original_row(const struct entry *entry);

/* Whether a file is there that no write may change or hide. */
bool entry_is_read_only(const struct entry *entry);
