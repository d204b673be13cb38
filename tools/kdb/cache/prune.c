#include "kdb/cache/prune.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "kdb/cache/contents.h"
#include "kdb/cache/drop.h"
#include "kdb/cache/find.h"
#include "kdb/cache/words.h"
#include "kdb/cli/output.h"

/* Under a limit on size alone, nobody runs a version that has been idle for this long. */
#define ABANDONED_AFTER (30 * DAY)

/* What a kernel takes is an estimate, so a round may fall short. */
#define ROUNDS 4

struct round {
    const struct prune_call *call;
    struct caches caches;
    struct trim_order *orders; /* one for each */
    uint64_t before, after;    /* their size, and about what will be left */
};

static void round_free(struct round *round)
{
    for (size_t i = 0; round->orders && i < round->caches.list.count; i++)
        inventory_free(&round->orders[i].inventory);
    free(round->orders);
    caches_free(&round->caches);
}

static void free_up(struct round *round, struct trim_order *order, uint64_t size)
{
    uint64_t left = order->inventory.cache->size - order->size;
    size = size < left ? size : left;
    order->size += size;
    round->after -= size;
}

static void drop_kernel(struct round *round, struct stored_kernel *kernel)
{
    struct trim_order *order = (struct trim_order *)kernel->inventory;
    if (kernel->dropped)
        return;
    kernel->dropped = true;
    order->count++;
    free_up(round, order, kernel->size);
}

static void clear_copies(struct round *round, struct trim_order *order)
{
    const struct kernel_cache *cache = order->inventory.cache;
    if (!order->clears_copies && !cache->running && cache->kind == CACHE_RUN) {
        order->clears_copies = true;
        free_up(round, order, cache->disposable);
    }
}

static bool is_consulted(const struct round *round, const struct kernel_cache *userdb)
{
    for (size_t i = 0; i < round->caches.list.count; i++) {
        const struct inventory *other = &round->orders[i].inventory;
        if (cache_serves(userdb, other->cache) && (other->kept || other->failed))
            return true;
    }
    return false;
}

static bool goes_whole(const struct trim_order *order)
{
    return order->abandoned && !order->is_consulted && !order->inventory.kept &&
           !order->inventory.failed;
}

static void abandon(struct round *round, struct trim_order *order)
{
    const struct inventory *inventory = &order->inventory;
    order->abandoned = true;
    order->is_consulted = is_consulted(round, inventory->cache);
    clear_copies(round, order);
    for (size_t i = 0; i < inventory->kernels.count; i++)
        drop_kernel(round, inventory->kernels.items[i]);
    if (goes_whole(order))
        free_up(round, order, UINT64_MAX);
}

static int longest_unused_first(const void *left, const void *right)
{
    const struct stored_kernel *a = left, *b = right;
    int order = (a->time > b->time) - (a->time < b->time);
    return order ? order : (a->id > b->id) - (a->id < b->id);
}

static bool choose(struct round *round, struct error *err)
{
    const struct prune_call *call = round->call;
    int64_t now = clock_wall() / SECOND;
    AUTO(vector_free) struct vector kernels = {0};
    for (size_t i = round->caches.list.count; i-- > 0;) {
        struct trim_order *order = &round->orders[i];
        const struct kernel_cache *cache = order->inventory.cache;
        int64_t idle = now - cache->last_use;
        if (!cache->running &&
            (idle > call->age || (round->after > call->size && idle > ABANDONED_AFTER)))
            abandon(round, order);
        for (size_t k = 0; k < order->inventory.kernels.count; k++)
            if (!vector_add(&kernels, order->inventory.kernels.items[k], err))
                return false;
    }
    vector_sort(&kernels, longest_unused_first);
    size_t next = 0;
    while (next < kernels.count &&
           now - ((struct stored_kernel *)kernels.items[next])->time > call->age)
        drop_kernel(round, kernels.items[next++]);
    /* Making those again costs far less than compiling. */
    for (size_t i = round->caches.list.count; i-- > 0 && round->after > call->size;)
        clear_copies(round, &round->orders[i]);
    while (next < kernels.count && round->after > call->size)
        drop_kernel(round, kernels.items[next++]);
    return true;
}

static bool survey(struct round *round, struct error *err)
{
    if (!caches_find(&round->caches, round->call->directory, err))
        return false;
    for (size_t i = 0; i < round->caches.list.count; i++)
        round->before += ((const struct kernel_cache *)round->caches.list.items[i])->size;
    round->after = round->before;
    return true;
}

static bool choose_drops(struct round *round, struct error *err)
{
    const struct vector *caches = &round->caches.list;
    round->orders = allocated(calloc(caches->count + 1, sizeof *round->orders), err);
    for (size_t i = 0; round->orders && i < caches->count; i++) {
        struct trim_order *order = &round->orders[i];
        order->inventory.cache = caches->items[i];
        if (!inventory_take(&order->inventory, &round->caches.model, round->call->verbose, err))
            return false;
        free_up(round, order, order->inventory.slack);
    }
    return round->orders && choose(round, err);
}

static void describe(const struct trim_order *order, size_t records, bool dry_run,
                     struct buffer *line)
{
    const struct inventory *inventory = &order->inventory;
    int64_t latest = 0;
    for (size_t i = 0; i < inventory->kernels.count; i++) {
        const struct stored_kernel *kernel = inventory->kernels.items[i];
        latest = kernel->dropped && kernel->time > latest ? kernel->time : latest;
    }
    buffer_add_text(line, dry_run ? ": would " : ": ");
    if (order->abandoned) {
        buffer_printf(line, "%s the cache, with %zu kernel%s", dry_run ? "drop" : "dropping",
                      order->count, plural(order->count));
        if (records)
            buffer_printf(line, " and %zu record%s", records, plural(records));
        buffer_printf(line, ", last used %s", words_for_time(inventory->cache->last_use).text);
    } else if (order->count) {
        buffer_printf(line, "%s %zu of %zu kernels, last used %s or before",
                      dry_run ? "drop" : "dropping", order->count,
                      inventory->kernels.count + inventory->kept, words_for_time(latest).text);
    } else {
        buffer_printf(line, "%s unused space", dry_run ? "give back" : "giving back");
    }
    buffer_printf(line, " (%s)", words_for_size(order->size).text);
    if (inventory->kept && (order->abandoned || order->count))
        buffer_printf(line, "; %zu of your own stay%s", inventory->kept,
                      inventory->kept == 1 ? "s" : "");
}

static bool announce(const struct round *round, const struct trim_order *order, struct error *err)
{
    const struct prune_call *call = round->call;
    const struct inventory *inventory = &order->inventory;
    AUTO_BUFFER struct buffer line = {0}, name = {0};
    AUTO(contents_free) struct contents contents = {0};
    if (order->abandoned)
        contents_count_records(&contents, inventory->cache, &round->caches.model);
    words_for_cache(inventory->cache, &name);
    buffer_printf(&name, " (%s)", cache_kind_name(inventory->cache->kind));
    output_add(&line, COLOUR_BOLD, buffer_span(&name));
    describe(order, contents.has_records_inside ? contents.records : 0, call->dry_run, &line);
    bool printed = output_line(&line, err);
    for (size_t i = 0; printed && call->verbose && i < inventory->kernels.count; i++) {
        const struct stored_kernel *kernel = inventory->kernels.items[i];
        if (!kernel->dropped)
            continue;
        buffer_add_text(&line, "  ");
        output_add(&line, COLOUR_NONE, span_of(kernel->path));
        printed = output_line(&line, err);
    }
    return printed && output_flush(err);
}

/* `*all` turns false for trouble that is in the log. */
static bool carry_out(const struct round *round, bool *all, bool *any, struct error *err)
{
    for (size_t i = round->caches.list.count; i-- > 0;) {
        const struct trim_order *order = &round->orders[i];
        *all &= !order->inventory.failed;
        if (!order->count && !order->size && !goes_whole(order))
            continue;
        if (!announce(round, order, err))
            return false;
        *all &= round->call->dry_run || drop_from_cache(order);
        *any = true;
    }
    return true;
}

static bool conclude(const struct prune_call *call, uint64_t before, uint64_t after,
                     struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    if (after < before)
        buffer_printf(&line, "%s %s; ", call->dry_run ? "would free" : "freed",
                      words_for_size(before - after).text);
    else
        buffer_add_text(&line, "freed nothing; ");
    buffer_printf(&line, "the caches %s %s",
                  call->dry_run && after < before ? "would take" : "take",
                  words_for_size(after).text);
    if (!output_line(&line, err) || !output_flush(err))
        return false;
    if (after > call->size)
        log_warning("that is above --max-size; the rest is in use, holds records, or is your own");
    if (call->age == INT64_MAX && call->size == UINT64_MAX)
        log_info("no kernel is dropped without --older-than or --max-size");
    return true;
}

bool prune(const struct prune_call *call, struct error *err)
{
    bool all = true, any = true, left_out = false;
    uint64_t before = 0, after = 0;
    for (int number = 0; any; number++) {
        AUTO(round_free) struct round round = {.call = call};
        any = false;
        /* DIR may have been a cache that has gone. */
        if (!survey(&round, err) && (!number || err->code != ENOENT))
            return false;
        left_out |= round.caches.left_out;
        before = number ? before : round.before;
        if ((!number ||
             (all && number < ROUNDS && round.before > call->size && round.before < after)) &&
            (!choose_drops(&round, err) || !carry_out(&round, &all, &any, err)))
            return false;
        after = call->dry_run ? round.after : round.before;
        any &= !call->dry_run;
    }
    return conclude(call, before, after, err) && ((all && !left_out) || refuse(err, EIO));
}
