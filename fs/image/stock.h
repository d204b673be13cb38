/*
 * The keys that some stores have for one arch, as an index that a node's ranks and later runs
 * share. Making and freeing one need the offer's lock. Any thread may load from it.
 */
#pragma once

#include "image/candidate.h"
#include "store/key_index.h"

struct stock {
    struct target target;
    struct vector candidates; /* with references, highest precedence first */
    struct key_index index;
    bool whole;        /* else a store could not be read just then */
    bool sparse;       /* as in image/rows.h */
    bool has_only_one; /* all its rows are those of the first row's candidate */

    /* The offer's own. */
    int64_t renew_after;
    bool superseded;
    atomic_uint users;
};

/* Takes the references in `candidates`. `tag` stands for their files. `directory` keeps the index.
 */
struct stock *stock_make(const struct target *target, struct vector *candidates, uint64_t tag,
                         const char *directory, struct error *err);
void stock_free(struct stock *stock);

/* NULL if the index names none, which only damage to its file can cause. */
struct candidate *stock_candidate(const struct stock *stock, const struct indexed_row *row);

/*
 * Decodes a key's kernel into the empty `object`, passing over those for the other XNACK mode.
 * ENOEXEC if none is left, and ESTALE if a newer stock may have it.
 */
bool stock_load(const struct stock *stock, uint32_t number, struct buffer *object, struct md5 *md5,
                struct error *err);
