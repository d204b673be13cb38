/* Counts the kernels that a run saved. MIOpen may write them itself, so only the databases tell. */
#include "kdb/run/run.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/private_key.h"

struct count {
    struct digest_set *census;
    bool taking;
    uint64_t seed; /* for the database at hand */
    size_t fresh;
};

static bool count_row(void *context, const struct store_key *key, const struct object_info *info,
                      struct error *err)
{
    (void)info, (void)err;
    struct count *count = context;
    /* A row that is replaced gets a new id. */
    uint64_t digest = digest_of(key->args, digest_of(key->name, count->seed + (uint64_t)key->id));
    if (count->taking)
        digest_set_add(count->census, digest);
    else if (!span_starts(key->args, PRIVATE_KEY_PREFIX) && !digest_set_has(count->census, digest))
        count->fresh++;
    return true;
}

/* Returns the one database that has new rows, or else userdb. It lasts as long as `paths`. */
static const char *count_rows(const struct plan *plan, struct vector *paths, struct count *count)
{
    struct error ignored; /* The check at the start has told of any trouble. */
    const char *place = plan->userdb;
    userdb_list(plan, paths, &ignored);
    for (size_t i = 0; i < paths->count; i++) {
        size_t before = count->fresh;
        AUTO(cleanup_store) struct store *store = userdb_read(paths->items[i], &ignored);
        count->seed = digest_of(span_of(paths->items[i]), 0);
        if (store)
            store_scan(store, count_row, count, &ignored);
        if (count->fresh > before)
            place = before ? plan->userdb : paths->items[i];
    }
    return place;
}

void census_take(const struct plan *plan, struct digest_set *census)
{
    AUTO(vector_free_items) struct vector paths = {0};
    count_rows(plan, &paths, &(struct count){.census = census, .taking = true});
}

size_t census_count_new(const struct plan *plan, struct digest_set *census)
{
    AUTO(vector_free_items) struct vector paths = {0};
    struct count count = {.census = census};
    count_rows(plan, &paths, &count);
    return count.fresh;
}

void census_report(const struct plan *plan, struct digest_set *census)
{
    AUTO(vector_free_items) struct vector paths = {0};
    struct count count = {.census = census};
    const char *place = count_rows(plan, &paths, &count);
    log_info("saved %zu kernel%s in %s", count.fresh, plural(count.fresh), place);
}
