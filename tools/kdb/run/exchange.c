#include "kdb/run/exchange.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/run/fft.h"
#include "kdb/run/import.h"
#include "kdb/run/own_cache.h"
#include "kdb/run/quarantine.h"
#include "kdb/run/records.h"
#include "share/publish.h"
#include "share/rocfft.h"

#include <inttypes.h>
#include <stdio.h>

/* One kind of work, on this node's turn. */
struct turn {
    const struct run_config *config;
    struct exchange *exchange;
    struct digest_set done; /* as of the last time that it succeeded; to be brought up to date */
    bool changed;           /* `done` has */
};

static void replace_done(struct turn *turn, struct digest_set *done)
{
    digest_set_free(&turn->done);
    digest_set_merge(&turn->done, done);
    turn->changed = true;
}

static bool is_allowed(const void *context)
{
    const struct turn *turn = context;
    const struct exchange *exchange = turn->exchange;
    return (!exchange->is_sure || exchange->is_sure(exchange->context)) &&
           !quarantine_is_marked(turn->config);
}

/* The user databases may have come and gone since the command started. */
static bool publish_kernels(const struct turn *turn, struct error *err)
{
    const struct run_config *config = turn->config;
    AUTO(vector_free_items) struct vector paths = {0};
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    if (!userdb_list(config, &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++)
        if (userdb_is_loose(config, paths.items[i]) &&
            (userdb_read(paths.items[i], FOR_WRITING, NULL, NULL, err) || err->code == EBUSY) &&
            !source_spec_add(&source, SOURCE_PATH, paths.items[i], err))
            return false;
    /* A key in MIOpen's own cache may be an override, which no row shows. */
    bool locked;
    if (!own_cache_add(config, &source, &locked, err))
        return false;
    if (locked)
        return fail(err, EBUSY, "another program keeps MIOpen's own cache locked");
    const struct publication publication = {config->packs,
                                            config->userdb,
                                            config->databases,
                                            &source,
                                            &turn->exchange->given.kernels,
                                            is_allowed,
                                            turn};
    return run_config_add_stores(config, true, &source, err) && share_publish(&publication, err);
}

/* Unless thorough, giving touches the shared directory only if the node has something new. */
static bool has_news(const struct turn *turn, const struct census *census)
{
    return census->new_keys.count || census->replaced ||
           (turn->exchange->thorough && !digest_set_is_empty(&census->rows));
}

static bool give_kernels(struct turn *turn, struct error *err)
{
    AUTO(census_free) struct census census = {0};
    if (!is_allowed(turn))
        return true;
    census_take(turn->config, &turn->done, &census);
    if (!has_news(turn, &census) && !census.busy)
        return true;
    if (!publish_kernels(turn, err))
        return err->code == ECANCELED;
    replace_done(turn, &census.rows);
    return true;
}

static bool give_records(struct turn *turn, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set own = {0};
    AUTO(digest_set_free) struct digest_set digests = {0};
    if (!records_read_own(turn->config, &own, &digests, err))
        return false;
    if (!own.files.count || !is_allowed(turn) ||
        (!turn->exchange->thorough && digest_set_equal(&digests, &turn->done)))
        return true;
    size_t count = 0;
    if (!share_records_publish(turn->config->packs, &own, &count, err))
        return false;
    turn->exchange->given.records += count;
    replace_done(turn, &digests);
    return true;
}

static bool give_rocfft(struct turn *turn, struct error *err)
{
    const struct run_config *config = turn->config;
    AUTO(census_free) struct census census = {0};
    fft_census(config, &turn->done, &census);
    if (census.busy || !has_news(turn, &census))
        return true;
    AUTO_FREE char *directory = allocated(path_join(config->shared, SHARE_ROCFFT_DIRECTORY), err);
    const struct rocfft_exchange exchange = {directory, config->rocfft,
                                             &turn->exchange->given.rocfft};
    if (!directory || !share_rocfft_publish(&exchange, err))
        return false;
    replace_done(turn, &census.rows);
    return true;
}

/*
 * A poll is one lstat. `stamp` gets what is to be remembered once the directory has been read, or 0
 * if it is so fresh that another change could leave its times as they are.
 */
static bool has_changed(struct turn *turn, const char *directory, uint64_t *stamp)
{
    struct stat status;
    *stamp = 0;
    if (lstat(directory, &status) != 0)
        return errno != ENOENT && errno != ENOTDIR;
    const int64_t times[] = {clock_from_timespec(status.st_mtim),
                             clock_from_timespec(status.st_ctim)};
    if (llabs(clock_wall() - times[0]) > TIMESTAMP_TICK)
        *stamp = DIGEST_OF_VALUE(times, 0);
    if (turn->exchange->at_start)
        digest_set_free(&turn->done);
    return !*stamp || !digest_set_has(&turn->done, *stamp);
}

static bool take_records(struct turn *turn, struct error *err)
{
    const struct run_config *config = turn->config;
    struct exchange *exchange = turn->exchange;
    AUTO_FREE char *directory = allocated(path_join(config->packs, SHARE_RECORDS_DIRECTORY), err);
    AUTO(shared_records_free) struct shared_records shared = {0};
    uint64_t stamp;
    if (!directory || !has_changed(turn, directory, &stamp))
        return directory != NULL;
    size_t count = 0;
    bool taken = share_records_read(config->packs, &turn->done, &shared, err) &&
                 records_take(config, &shared, exchange->at_start, &count, err);
    exchange->taken.records += count;
    if (shared.skipped.count && !exchange->skipped.text[0])
        snprintf(exchange->skipped.text, sizeof exchange->skipped.text, "%s",
                 (const char *)shared.skipped.items[0]);
    digest_set_add(&turn->done, stamp);
    turn->changed = taken;
    return taken;
}

static bool take_rocfft(struct turn *turn, struct error *err)
{
    const struct run_config *config = turn->config;
    AUTO_FREE char *directory = allocated(path_join(config->shared, SHARE_ROCFFT_DIRECTORY), err);
    uint64_t stamp;
    if (!directory || !config->rocfft || !has_changed(turn, directory, &stamp))
        return directory != NULL;
    const struct rocfft_exchange exchange = {directory, config->rocfft,
                                             &turn->exchange->taken.rocfft};
    digest_set_free(&turn->done);
    digest_set_add(&turn->done, stamp);
    turn->changed = share_rocfft_take(&exchange, &config->model.gpus, err);
    return turn->changed;
}

struct part {
    const char *name; /* of its file in the state directory */
    bool (*run)(struct turn *turn, struct error *err);
};

/* Kernels go before the records that lead to them. */
static const struct part giving[] = {{"published", give_kernels},
                                     {"published-records", give_records},
                                     {"published-rocfft", give_rocfft},
                                     {NULL, NULL}};
static const struct part taking[] = {
    {"taken-records", take_records}, {"taken-rocfft", take_rocfft}, {NULL, NULL}};

static char *state_file(const struct run_config *config, const char *name, const char *suffix,
                        struct error *err)
{
    return allocated(text_format("%s/%s-%016" PRIx64 "%s", config->state, name,
                                 digest_of(span_of(config->packs), 0), suffix),
                     err);
}

static bool run_part(const struct run_config *config, struct exchange *exchange,
                     const struct part *part, struct error *err)
{
    AUTO_FREE char *record = state_file(config, part->name, "", err);
    if (!record)
        return false;
    struct turn turn = {config, exchange, .changed = false};
    digest_set_load(&turn.done, record);
    bool done = part->run(&turn, err);
    if (turn.changed)
        digest_set_save(&turn.done, record);
    digest_set_free(&turn.done);
    return done;
}

/* The time of the file at `path` is that of the node's last round. */
static bool is_resting(const char *path, int64_t rest)
{
    struct stat status;
    if (rest && lstat(path, &status) == 0 &&
        llabs(clock_wall() - clock_from_timespec(status.st_mtim)) < rest)
        return true;
    digest_set_save(&(struct digest_set){0}, path);
    return false;
}

/* Giving has a lock of its own, so that a publisher that hangs keeps no job from starting. */
static bool run_parts(const struct run_config *config, struct exchange *exchange,
                      const struct part *parts, struct error *err)
{
    AUTO_FREE char *path = state_file(config, parts->name, ".lock", err);
    AUTO_CLOSE int lock = -1;
    AUTO_FREE char *round = state_file(config, parts->name, ".round", err);
    if (!path || !round || !userdb_lock(config, path, &lock, err))
        return false;
    if (is_resting(round, exchange->rest))
        return true;
    bool all = true;
    for (struct error later; parts->name; parts++)
        all &= run_part(config, exchange, parts, all ? err : &later);
    return all;
}

bool exchange_round(const struct run_config *config, struct exchange *exchange, struct error *err)
{
    struct error later;
    if (exchange->gives && exchange->imports)
        import_files(config, true);
    bool given = !exchange->gives || run_parts(config, exchange, giving, err);
    return (!exchange->takes || run_parts(config, exchange, taking, given ? err : &later)) && given;
}
