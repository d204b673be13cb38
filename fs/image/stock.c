#include "image/stock.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/flock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "catalog/query.h"
#include "image/rows.h"
#include "object/object.h"
#include "object/xnack.h"
#include "source/stub.h"

/* A size lies behind its blob. Up to here a store is read for them, so that its image is dense. */
#define MEASURED_MAX (8 * MIB)

#define TURN_PATIENCE (5 * SECOND) /* with a rank that is making the same index */

struct harvest {
    const char *arch;
    struct key_index_builder builder;
    struct store *store;
    uint32_t origin;
    bool measures, damaged;
};

static void harvest_free(struct harvest *harvest)
{
    key_index_builder_free(&harvest->builder);
}

static bool add_key(void *context, const struct store_key *key, const struct object_info *info,
                    struct error *err)
{
    struct harvest *harvest = context;
    if ((key->arch.data && !span_is(key->arch, harvest->arch)) || key_is_private(key->args))
        return true;
    struct object_info measured;
    if (!info && harvest->measures) {
        if (!store_measure(harvest->store, key, &measured, err))
            measured = (struct object_info){0};
        info = &measured;
    }
    const struct store_key without_arch = {key->id, key->name, .args = key->args};
    return key_index_add(&harvest->builder, harvest->origin, &without_arch, info, err);
}

static bool scan_candidates(struct stock *stock, struct harvest *harvest, struct error *err)
{
    STORE_NO_WAIT;
    for (harvest->origin = 0; harvest->origin < stock->candidates.count; harvest->origin++) {
        struct candidate *candidate = stock->candidates.items[harvest->origin];
        harvest->store = candidate->store;
        harvest->measures = store_stamp(candidate->store)->size <= (off_t)MEASURED_MAX;
        if (store_scan(candidate->store, add_key, harvest, err))
            continue;
        if (err->code == ENOMEM || err->code == EINTR)
            return false;
        harvest->damaged = true;
        stock->whole &= err->cause == CAUSE_DAMAGED;
        if (candidate->warned || candidate_may_recover(candidate, err))
            continue;
        error_remedy(err, "the kernels that can be reached are served; restore it from a copy");
        log_warning("%s", error_message(err).text);
        candidate->warned = true;
    }
    return true;
}

static bool load_index(struct key_index *index, const char *path, uint64_t tag)
{
    if (key_index_load(index, path) && index->tag == tag)
        return true;
    key_index_free(index);
    return false;
}

static bool find_index(struct stock *stock, uint64_t tag, const char *directory, struct error *err)
{
    const struct target_name name = target_format(&stock->target);
    AUTO_FREE char *path = allocated(text_format("%s/%s.index", directory, name.text), err);
    AUTO_FREE char *lock = allocated(text_format("%s/%s.index.lock", directory, name.text), err);
    if (!path || !lock || load_index(&stock->index, path, tag))
        return path && lock;
    AUTO_CLOSE int parent = stock->candidates.count ? directory_open(directory, true, err) : -1;
    AUTO_CLOSE int turn = parent < 0 ? -1 : flock_open(lock);
    if (!flock_take(turn, clock_steady() + TURN_PATIENCE, err) && err->code == EINTR)
        return false;
    if (load_index(&stock->index, path, tag))
        return true;
    AUTO(harvest_free) struct harvest harvest = {.arch = stock->target.arch};
    if (!scan_candidates(stock, &harvest, err) ||
        !key_index_finish(&harvest.builder, tag, "", &stock->index, err))
        return false;
    /* Each run is to warn of damage. The file's pages, unlike ours, are the same for all ranks. */
    struct key_index mapped = {0};
    if (!harvest.damaged && parent >= 0 &&
        tmpfile_write(parent, path_base(path), stock->index.bytes) &&
        load_index(&mapped, path, tag)) {
        key_index_free(&stock->index);
        stock->index = mapped;
    }
    return true;
}

static void survey(struct stock *stock)
{
    stock->has_only_one = stock->index.count > 0;
    for (size_t i = 0; i < stock->candidates.count; i++)
        stock->sparse |= store_is_stub(((struct candidate *)stock->candidates.items[i])->store);
    uint32_t first = stock->has_only_one ? key_index_row(&stock->index, 0).origin : 0;
    for (uint32_t i = 0; i < stock->index.count && (stock->has_only_one || !stock->sparse); i++) {
        stock->sparse |= key_index_size(&stock->index, i) == SIZE_UNKNOWN;
        stock->has_only_one &= key_index_row(&stock->index, i).origin == first;
    }
}

struct stock *stock_make(const struct target *target, struct vector *candidates, uint64_t tag,
                         const char *directory, struct error *err)
{
    struct stock *stock = allocated(calloc(1, sizeof *stock), err);
    if (!stock)
        return NULL;
    *stock = (struct stock){*target, *candidates, .whole = true};
    *candidates = (struct vector){0};
    if (!find_index(stock, tag, directory, err)) {
        stock_free(stock);
        return NULL;
    }
    survey(stock);
    return stock;
}

void stock_free(struct stock *stock)
{
    key_index_free(&stock->index);
    candidates_free(&stock->candidates);
    free(stock);
}

struct candidate *stock_candidate(const struct stock *stock, const struct indexed_row *row)
{
    return row->origin < stock->candidates.count ? stock->candidates.items[row->origin] : NULL;
}

static bool load_row(struct store *store, const struct indexed_row *row, struct buffer *object,
                     struct md5 *md5, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!store_fetch(store, &row->key, &blob, err))
        return false;
    /* A pack is asked by the id alone. */
    if (row->has_info && row->info.hashed && !md5_equal(row->info.md5, blob.info.md5))
        return refuse(err, ESTALE);
    if (!store_decode_quickly(store, &blob, object, err))
        return false;
    *md5 = blob.info.hashed ? blob.info.md5 : md5_of(buffer_span(object));
    return true;
}

bool stock_load(const struct stock *stock, uint32_t number, struct buffer *object, struct md5 *md5,
                struct error *err)
{
    const char *arch = stock->target.arch;
    do {
        const struct indexed_row row = key_index_row(&stock->index, number);
        struct candidate *candidate = stock_candidate(stock, &row);
        if (!candidate || !load_row(candidate->store, &row, object, md5, err))
            return !candidate && refuse(err, EIO);
        if (object_fits_xnack(buffer_span(object), arch))
            return true;
        if (!atomic_exchange(&candidate->has_misfit, true))
            log_warning("%s: %.*s " XNACK_MISFIT, candidate->file.path, SPAN_BRIEF(row.key.name),
                        xnack_of_arch(arch) == XNACK_ON ? '-' : '+', arch);
        buffer_free(object);
        number = row.beneath;
    } while (number);
    return refuse(err, ENOEXEC);
}
