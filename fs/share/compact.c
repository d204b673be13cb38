#include "share/compact.h"

#include "base/clock.h"
#include "base/log.h"
#include "share/records.h"

#define ATTEMPTS 30
#define PAUSE_STEP (20 * MILLISECOND)

struct pack_counts {
    size_t intact, skipped, record_files;
};

/* Random, so that two compactions that got in each other's way fall out of step. */
static void back_off(unsigned attempt)
{
    if (attempt)
        clock_sleep(clock_wall() % (PAUSE_STEP * attempt));
}

static bool fail_busy(const char *directory, struct error *err)
{
    return fail_at(err, EAGAIN, directory,
                   "other programs keep replacing its packs" REMEDY "try again");
}

static bool report_skipped(const struct pack_dir *listing, bool dropping, struct error *err)
{
    bool dropped = true;
    for (size_t i = 0; i < listing->packs.count; i++) {
        const struct pack_file *pack = listing->packs.items[i];
        if (pack->problem)
            log_warning("%s; skipped, and left in place", pack->problem);
        if (pack->problem && pack->withdrawn && dropping)
            dropped =
                fail_at(err, EIO, pack->path,
                        "it still serves a withdrawn kernel" REMEDY
                        "delete it, or replace it with what 'kdb pack --salvage' makes of it");
    }
    return dropped;
}

static bool compact_identity(const struct compaction *compaction, const char *directory,
                             struct pack_counts *counts, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    if (!share_dir_open(&dir, directory, err) || !share_dir_sweep(&dir, err))
        return false;
    bool reported = false;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        back_off(attempt);
        AUTO(pack_dir_free) struct pack_dir listing = {0};
        if (!pack_dir_list(&listing, &dir, err) || !pack_dir_choose(&listing, err))
            return false;
        /* A pack that another compaction took is not a damaged one. */
        if (listing.skipped && pack_dir_is_stale(&listing))
            continue;
        struct fold_result result = {0};
        if (!fold_packs(&listing, 0, &result, err)) {
            /* No other cause goes away by starting over. */
            if (err->code == ESTALE || err->code == ENOENT ||
                (err->code == EIO && pack_dir_is_stale(&listing)))
                continue;
            return false;
        }
        if ((result.inputs || (listing.packs.count && !reported)) &&
            !compaction->report(directory, false, &result, err))
            return false;
        reported = true;
        /* After a drop, list again: another compaction may have copied the kernel meanwhile. */
        if (result.dropped || pack_dir_missed_withdrawal(&listing))
            continue;
        counts->skipped += listing.skipped;
        counts->intact += listing.packs.count - listing.skipped;
        return report_skipped(&listing, compaction->drop, err);
    }
    return fail_busy(directory, err);
}

static bool compact_records(const struct compaction *compaction, const char *directory,
                            struct pack_counts *counts, struct error *err)
{
    struct fold_result result = {0};
    size_t files = 0;
    if (!share_records_fold(directory, &result, &files, err))
        return false;
    counts->record_files += files;
    return !files || compaction->report(directory, true, &result, err);
}

/* A kernel that is withdrawn already may be in no pack. */
static char *find_in(const struct compaction *compaction, const struct pack_dir *listing,
                     const char *directory, struct error *err)
{
    const char *tail = compaction->drop;
    while (tail && !withdrawals_have(&listing->withdrawals, tail))
        tail = strchr(tail, '/') ? strchr(tail, '/') + 1 : NULL;
    if (tail)
        return allocated(strdup(tail), err);
    AUTO_SOURCE_SPEC struct source_spec packs = {0};
    return pack_dir_source(listing, true, &packs, err)
               ? compaction->find(&packs, directory, compaction->drop, err)
               : NULL;
}

/* Sets `*path` if the identity has the kernel to drop; else `missing` may get the better hint. */
static bool find_drop(const struct compaction *compaction, const char *directory, char **path,
                      struct error *missing, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    if (!share_dir_open(&dir, directory, err))
        return false;
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        back_off(attempt);
        AUTO(pack_dir_free) struct pack_dir listing = {0};
        if (!pack_dir_list(&listing, &dir, err))
            return false;
        *path = find_in(compaction, &listing, directory, err);
        if (*path)
            return true;
        if (pack_dir_is_stale(&listing))
            continue;
        if (listing.packs.count || !error_has_reason(missing))
            *missing = *err;
        return err->code == ENOENT;
    }
    return fail_busy(directory, err);
}

/* Changes nothing unless the name means one and the same kernel in each identity that has it. */
static bool withdraw(const struct compaction *compaction, const struct vector *identities,
                     struct error *err)
{
    bool is_record = false;
    for (size_t i = 0; !span_ends(span_of(compaction->drop), ".co") && i < identities->count; i++)
        if (!share_records_withdraw(identities->items[i], compaction->drop, &is_record, err))
            return false;
    if (is_record)
        return true;
    AUTO(vector_free) struct vector holders = {0};
    AUTO_FREE char *drop = NULL;
    struct error missing = {0};
    for (size_t i = 0; i < identities->count; i++) {
        AUTO_FREE char *path = NULL;
        if (!find_drop(compaction, identities->items[i], &path, &missing, err) ||
            (path && !vector_add(&holders, identities->items[i], err)))
            return false;
        if (path && drop && strcmp(drop, path) != 0)
            return fail(err, EINVAL, "'%s' matches both %s and %s" REMEDY "name one",
                        compaction->drop, drop, path);
        if (!drop)
            drop = STEAL(path);
    }
    for (size_t i = 0; i < holders.count; i++) {
        const char *directory = holders.items[i];
        AUTO_SHARE_DIR(dir);
        if (!share_dir_open(&dir, directory, err) || !withdrawals_add(&dir, drop, err))
            return false;
        log_info("%s: withdrew %s", directory, drop);
    }
    if (!drop)
        *err = missing;
    return drop != NULL;
}

bool share_compact(const char *top, const struct compaction *compaction, struct error *err)
{
    AUTO(vector_free_items) struct vector identities = {0};
    if (!share_list_identities(top, &identities, err) ||
        (compaction->drop && !withdraw(compaction, &identities, err)))
        return false;
    struct pack_counts counts = {0};
    bool all = true;
    for (size_t i = 0; i < identities.count; i++) {
        if (!compact_identity(compaction, identities.items[i], &counts, err)) {
            log_error(err);
            all = false;
        }
        if (!compact_records(compaction, identities.items[i], &counts, err)) {
            log_error(err);
            all = false;
        }
    }
    if (!all)
        return refuse(err, EIO);
    if (!counts.intact && counts.skipped)
        return fail_at(err, EIO, top, "none of its packs can be read");
    if (!counts.intact && !counts.record_files && !compaction->drop)
        log_info("%s: no packs there", top);
    return true;
}
