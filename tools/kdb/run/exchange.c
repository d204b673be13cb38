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
#include "kdb/run/uses.h"
#include "share/publish.h"
#include "share/rocfft.h"
#include "share/tidy.h"
#include "share/withdrawn.h"
#include "source/stub.h"
#include "store/formats/rocfft_cache.h"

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

static struct mirror mirror_of(const struct run_config *config)
{
    return (struct mirror){config->packs, config->mirror};
}

/* The node's kernels are out by now, so trouble with others' packs is none of this run's. */
static void tidy(const struct turn *turn, const struct outlet *outlet, const char *mirror)
{
    struct error ignored;
    for (size_t i = 0; !turn->exchange->hurried && i < outlet->names->count; i++)
        share_tidy((struct mirror){outlet->directory, mirror}, outlet->names->items[i],
                   &turn->exchange->steps, &ignored);
}

/* The user databases may have come and gone since the command started. */
static bool publish_kernels(const struct turn *turn, const struct outlet *outlet, struct error *err)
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
    if (!own_cache_add(config, &source, NULL, &locked, err))
        return false;
    if (locked)
        return fail(err, EBUSY, "another program keeps MIOpen's own cache locked");
    const struct publication publication = {*outlet, config->userdb, config->databases,
                                            &source, is_allowed,     turn};
    return run_config_add_stores(config, true, &source, err) && share_publish(&publication, err);
}

/* Unless thorough, giving touches the shared directory only if the node has something new. */
static bool has_news(const struct turn *turn, const struct census *census)
{
    return census->new_keys.count || census->replaced ||
           (turn->exchange->thorough && !digest_set_is_empty(&census->rows));
}

/* Stands for which of the node's kernels the directory has, and for why it may lack the others. */
static uint64_t digest_outcome(const struct run_config *config, struct digest_set *rows)
{
    AUTO(digest_set_free) struct digest_set shared = {0};
    AUTO_FREE char *withdrawn = path_join(config->packs, WITHDRAWN_FILE);
    struct stat status = {0};
    if (withdrawn)
        lstat(withdrawn, &status);
    const int64_t list[] = {status.st_size, clock_from_timespec(status.st_mtim)};
    stub_digest_keys(mirror_of(config), &shared);
    digest_set_filter(&shared, rows, true);
    return digest_of(buffer_span(&shared.values),
                     DIGEST_OF_VALUE(list, digest_of(span_of(config->files), 0)));
}

static bool give_kernels(struct turn *turn, struct error *err)
{
    const struct run_config *config = turn->config;
    struct exchange *exchange = turn->exchange;
    AUTO(census_free) struct census census = {0};
    if (!is_allowed(turn))
        return true;
    census_take(config, &turn->done, &census);
    bool is_new = census.new_keys.count || census.replaced || census.busy;
    if (!is_new && !has_news(turn, &census))
        return true;
    if (!mirror_update(mirror_of(config), MIRROR_LIST, 0, &exchange->steps, err))
        return false;
    uint64_t outcome = is_new ? 0 : digest_outcome(config, &census.rows);
    AUTO(vector_free_items) struct vector names = {0};
    const struct outlet outlet = {config->packs, &exchange->given.kernels, &names, &turn->done,
                                  store_key_digest};
    bool given =
        (!is_new && digest_set_has(&turn->done, outcome)) || publish_kernels(turn, &outlet, err);
    struct error ignored; /* The next update brings it. */
    for (size_t i = 0; i < names.count; i++)
        mirror_add(mirror_of(config), names.items[i], &ignored);
    if (!given)
        return err->code == ECANCELED;
    if (is_new || names.count)
        outcome = digest_outcome(config, &census.rows);
    if (!digest_set_has(&census.rows, outcome)) {
        digest_set_add(&census.rows, outcome);
        replace_done(turn, &census.rows);
    }
    tidy(turn, &outlet, config->mirror);
    return true;
}

/* Each kernel once an hour is precise enough, and spares the directory most runs' files. */
static bool give_uses(struct turn *turn, struct error *err)
{
    struct digest_set *used = turn->exchange->used;
    if (!used || !is_allowed(turn))
        return true;
    AUTO(digest_set_free) struct digest_set fresh = {0};
    uint64_t hour = (uint64_t)(clock_wall() / (3600 * SECOND));
    if (!digest_set_has(&turn->done, hour))
        digest_set_free(&turn->done);
    digest_set_merge(&fresh, used);
    digest_set_filter(&fresh, &turn->done, false);
    if (digest_set_is_empty(&fresh) &&
        (!turn->exchange->thorough || digest_set_has(&turn->done, hour)))
        return true;
    /* One who may only read the directory has lost nothing of theirs. */
    if (!uses_record(turn->config, &fresh, turn->config->packs, err))
        return true;
    digest_set_merge(&turn->done, &fresh);
    digest_set_add(&turn->done, hour);
    return turn->changed = true;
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
    if (!share_records_publish(turn->config->packs, &own, !turn->exchange->hurried, &count, err))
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
    AUTO(vector_free_items) struct vector names = {0};
    const struct outlet outlet = {directory, &turn->exchange->given.rocfft, &names, &turn->done,
                                  rocfft_digest};
    if (!directory || !share_rocfft_publish(&outlet, config->rocfft, err))
        return false;
    replace_done(turn, &census.rows);
    tidy(turn, &outlet, NULL);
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
    /* Like rocFFT, this makes no directory for a file that the user has named. */
    AUTO_FREE char *parent = config->rocfft ? path_directory(config->rocfft) : NULL;
    if (!directory || !parent || access(parent, F_OK) != 0 || !has_changed(turn, directory, &stamp))
        return directory != NULL;
    const struct rocfft_exchange exchange = {directory, config->rocfft,
                                             &turn->exchange->taken.rocfft};
    digest_set_free(&turn->done);
    digest_set_add(&turn->done, stamp);
    turn->changed = share_rocfft_take(&exchange, &config->model.gpus, err);
    return turn->changed;
}

/* From then on, the driver keeps the mirror up to date. */
static bool take_packs(struct turn *turn, struct error *err)
{
    struct exchange *exchange = turn->exchange;
    return !exchange->at_start ||
           mirror_update(mirror_of(turn->config), MIRROR_CHECK, 0, &exchange->steps, err);
}

struct part {
    const char *name; /* of its file in the state directory */
    bool (*run)(struct turn *turn, struct error *err);
};

/* Kernels go before the records that lead to them. */
static const struct part giving[] = {{"published", give_kernels},
                                     {"published-records", give_records},
                                     {"published-rocfft", give_rocfft},
                                     {"published-uses", give_uses},
                                     {NULL, NULL}};
static const struct part taking[] = {{"taken-packs", take_packs},
                                     {"taken-records", take_records},
                                     {"taken-rocfft", take_rocfft},
                                     {NULL, NULL}};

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
    if (exchange->copies)
        return mirror_update(mirror_of(config), MIRROR_COPY, 0, &exchange->steps, err);
    if (exchange->gives && exchange->imports)
        import_files(config, true);
    bool given = !exchange->gives || run_parts(config, exchange, giving, err);
    return (!exchange->takes || run_parts(config, exchange, taking, given ? err : &later)) && given;
}
