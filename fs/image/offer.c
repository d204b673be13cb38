#include "image/offer.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/path.h"
#include "source/listing.h"
#include "source/sysdb.h"

/* While a store keeps changing, making indexes takes at most one part in this many of the time. */
#define RENEWAL_SHARE 10

struct offer {
    struct offer_config config;
    struct stock_supplier supplier;

    struct lock lock;
    struct source *source;
    struct file_listing *userdb;
    struct vector candidates; /* highest precedence first */
    struct vector stocks;
    bool behind; /* `candidates` lack a change to the files */
};

static struct candidate *find_candidate(const struct vector *candidates,
                                        const struct source_file *file)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct candidate *candidate = candidates->items[i];
        if (source_is_same_file(&candidate->file, file->real, &file->stamp))
            return candidate;
    }
    return NULL;
}

static bool add_candidates(const struct offer *offer, const struct vector *files, bool are_users,
                           struct vector *candidates, struct error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        if (find_candidate(candidates, file))
            continue;
        struct candidate *old = find_candidate(&offer->candidates, file);
        bool is_current = old && stamp_equal(&old->file.stamp, &file->stamp) &&
                          strcmp(old->file.path, file->path) == 0;
        struct candidate *candidate = is_current ? old : candidate_new(file, are_users, err);
        if (!candidate)
            return false;
        candidate->references += is_current;
        candidate->warned |= old && old->warned;
        if (!vector_add(candidates, candidate, err)) {
            candidate_unref(candidate);
            return false;
        }
    }
    return true;
}

/* Of an arch's user databases, writes go to the newest. */
static int newest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int64_t x = stamp_mtime(&a->file.stamp), y = stamp_mtime(&b->file.stamp);
    return x != y ? (x < y) - (x > y) : strcmp(a->file.path, b->file.path);
}

static bool gather(struct offer *offer, struct error *err)
{
    AUTO(candidates_free) struct vector candidates = {0};
    if (!add_candidates(offer, listing_files(offer->userdb), true, &candidates, err))
        return false;
    vector_sort(&candidates, newest_first);
    if (!add_candidates(offer, source_files(offer->source), false, &candidates, err))
        return false;
    const struct vector old = offer->candidates;
    offer->candidates = candidates;
    candidates = old;
    offer->behind = false;
    return true;
}

static bool refresh(struct offer *offer, bool urgent, struct error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < offer->stocks.count; i++) {
        struct stock *stock = offer->stocks.items[i];
        if (stock->superseded && !stock->users)
            stock_free(stock);
        else
            offer->stocks.items[kept++] = stock;
    }
    offer->stocks.count = kept;
    offer->behind |= source_refresh(offer->source, urgent);
    offer->behind |= listing_refresh(offer->userdb, false);
    return !offer->behind || gather(offer, err);
}

static bool is_miopens_own(const struct offer *offer, const char *path, const struct target *target)
{
    const struct target_name name = target_format(target);
    return target->cu && path_is_in(path, offer->config.opened) &&
           span_starts(span_of(path_base(path)), name.text) &&
           strcmp(path_base(path) + strlen(name.text), ".ukdb") == 0;
}

static bool choose(struct offer *offer, const struct target *target, struct vector *chosen,
                   bool *has_arch, struct error *err)
{
    for (size_t i = 0; i < offer->candidates.count; i++) {
        struct candidate *candidate = offer->candidates.items[i];
        bool is_miopens = is_miopens_own(offer, candidate->file.path, target);
        *has_arch |= is_miopens;
        if (is_miopens || !candidate_may_have(candidate, target->arch))
            continue;
        *has_arch |= store_traits(candidate->store)->one_arch;
        if (!vector_add(chosen, candidate, err))
            return false;
        candidate->references++;
    }
    return true;
}

static bool is_bare_jobs(const struct offer *offer, const struct candidate *candidate,
                         const struct target *target)
{
    return candidate && sysdb_is_bare_store(offer->config.sysdb, candidate->file.path,
                                            candidate->store, target, offer->config.needs_count);
}

static struct stock *current_stock(const struct offer *offer, const struct target *target)
{
    for (size_t i = 0; i < offer->stocks.count; i++) {
        struct stock *stock = offer->stocks.items[i];
        if (!stock->superseded && stock->target.cu == target->cu &&
            strcmp(stock->target.arch, target->arch) == 0)
            return stock;
    }
    return NULL;
}

static uint64_t tag_of(const struct vector *candidates, const struct target *target)
{
    return source_digest_files(candidates,
                               digest_of(span_of(target_format(target).text), stamp_of_boot()));
}

static struct stock *find_stock(struct offer *offer, const struct target *target,
                                struct vector *chosen, bool urgent, struct error *err)
{
    struct stock *old = current_stock(offer, target);
    if (old && !urgent && clock_steady() < old->renew_after)
        return old;
    uint64_t tag = tag_of(chosen, target);
    if (old && old->whole && old->index.tag == tag)
        return old;
    int64_t start = clock_steady();
    struct stock *stock = stock_make(target, chosen, tag, offer->config.indexes, err);
    if (stock && !vector_add(&offer->stocks, stock, err))
        stock_free(STEAL(stock));
    if (stock && old) {
        old->superseded = true;
        stock->renew_after = start + RENEWAL_SHARE * (clock_steady() - start);
    }
    return stock;
}

static struct stock *renew(void *context, const struct stock *stale, struct error *err)
{
    struct offer *offer = context;
    GUARD(&offer->lock);
    AUTO(candidates_free) struct vector chosen = {0};
    struct stock *stock =
        refresh(offer, true, err) && choose(offer, &stale->target, &chosen, &(bool){false}, err)
            ? find_stock(offer, &stale->target, &chosen, true, err)
            : NULL;
    if (stock)
        stock->users++;
    return stock;
}

static bool offer_link(const struct candidate *candidate, struct offered *offered,
                       struct error *err)
{
    offered->link = allocated(strdup(store_path(candidate->store)), err);
    offered->tag = digest_of(span_of(store_path(candidate->store)), 0);
    return offered->link != NULL;
}

bool offer_find(struct offer *offer, const struct target *target, struct offered *offered,
                struct error *err)
{
    if (!lock_take_until(&offer->lock, INT64_MAX, err))
        return false;
    AUTO(cleanup_lock) __attribute__((unused)) struct lock *held = &offer->lock;
    AUTO(candidates_free) struct vector chosen = {0};
    bool has_arch = false;
    if (!refresh(offer, false, err) || !choose(offer, target, &chosen, &has_arch, err))
        return false;
    if (chosen.count == 1 && is_bare_jobs(offer, chosen.items[0], target))
        return offer_link(chosen.items[0], offered, err);
    struct stock *stock = find_stock(offer, target, &chosen, false, err);
    if (!stock || (!has_arch && !stock->index.count))
        return stock && refuse(err, ENOENT);
    if (stock->has_only_one) {
        const struct indexed_row first = key_index_row(&stock->index, 0);
        if (is_bare_jobs(offer, stock_candidate(stock, &first), target))
            return offer_link(stock_candidate(stock, &first), offered, err);
    }
    stock->users++;
    *offered = (struct offered){stock->index.tag + (uintptr_t)stock, .stock = stock};
    return true;
}

void offered_free(struct offered *offered)
{
    free(offered->link);
    if (offered->stock)
        offered->stock->users--;
}

struct image *offer_image(struct offer *offer, const struct offered *offered, struct error *err)
{
    return stock_image(offered->stock, &offer->supplier, err);
}

bool offer_archs(struct offer *offer, struct vector *names, struct error *err)
{
    GUARD(&offer->lock);
    if (!refresh(offer, false, err))
        return false;
    for (size_t i = 0; i < offer->candidates.count; i++) {
        struct candidate *candidate = offer->candidates.items[i];
        struct target target;
        if (!candidate->is_users || !target_from_file_name(candidate->file.path, &target))
            target = candidate_is_usable(candidate) ? candidate->target : (struct target){0};
        size_t at = vector_lower_bound(names, target.arch, vector_text_order);
        if (!target.arch[0] || (at < names->count && strcmp(names->items[at], target.arch) == 0))
            continue;
        if (!vector_adopt(names, strdup(target.arch), err))
            return false;
        vector_sort(names, vector_text_order);
    }
    return true;
}

static bool start(struct offer *offer, struct error *err)
{
    const struct offer_config *config = &offer->config;
    /* The catalog has listed the same files, and has said what is wrong with them. */
    log_hide(LOG_CLASS_GENERAL);
    offer->source = source_open(config->spec, config->mountpoint, err);
    if (offer->source && source_set_sysdb(offer->source, config->sysdb, err))
        offer->userdb = listing_open(config->userdb, LISTING_USER_DATABASES, FOR_WRITING, err);
    log_show(LOG_CLASS_GENERAL);
    if (!offer->userdb || !gather(offer, err))
        return false;
    for (size_t i = 0; i < offer->candidates.count; i++) {
        struct candidate *candidate = offer->candidates.items[i];
        if (candidate->is_users)
            continue;
        if (!candidate->file.named)
            candidate_is_usable(candidate);
        else if (!candidate_open(candidate, err) && !candidate_may_recover(candidate, err))
            return false;
    }
    return true;
}

struct offer *offer_open(const struct offer_config *config, struct error *err)
{
    struct offer *offer = allocated(malloc(sizeof *offer), err);
    if (!offer)
        return NULL;
    *offer =
        (struct offer){*config, {renew, offer, config->uses}, .lock = LOCK_INITIALIZER(RANK_OFFER)};
    if (start(offer, err))
        return offer;
    offer_close(offer);
    return NULL;
}

void offer_close(struct offer *offer)
{
    if (!offer)
        return;
    for (size_t i = 0; i < offer->stocks.count; i++)
        stock_free(offer->stocks.items[i]);
    vector_free(&offer->stocks);
    candidates_free(&offer->candidates);
    listing_close(offer->userdb);
    source_close(offer->source);
    free(offer);
}
