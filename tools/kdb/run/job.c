#include "kdb/run/job.h"

#include "base/clock.h"
#include "base/executable.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/catalog.h"
#include "kdb/run/announce.h"
#include "kdb/run/check.h"
#include "kdb/run/child.h"
#include "kdb/run/environment.h"
#include "kdb/run/fft.h"
#include "kdb/run/identity.h"
#include "kdb/run/import.h"
#include "kdb/run/own_cache.h"
#include "kdb/run/placement.h"
#include "kdb/run/publisher.h"
#include "kdb/run/quarantine.h"
#include "kdb/run/serve.h"
#include "kdb/run/summary.h"
#include "kdb/run/uses.h"
#include "source/stub.h"

#include <fcntl.h>
#include <sys/wait.h>

struct run {
    struct run_config config;
    struct source_spec source;
    struct census census;    /* at the start */
    size_t keyless;          /* kernels that were files alone then */
    struct census rocfft;    /* likewise */
    struct digest_set lines; /* likewise, of the find and tuning records */
    bool lines_are_whole;
    size_t shared_kernels; /* how many the shared packs supplied then */
    struct service service;
    struct publisher publisher;
    struct loaded loaded;
    struct uses uses;
    bool mixed;             /* two libraries have had the userdb */
    bool confirmed;         /* the userdb's record, by what was loaded */
    struct vector settings; /* for child_run */
    char *report;           /* --report, or NULL */
    struct summary summary;
};

static void run_free(struct run *run)
{
    serve_free(&run->service);
    publisher_close(&run->publisher);
    loaded_free(&run->loaded);
    uses_free(&run->uses);
    run_config_free(&run->config);
    source_spec_free(&run->source);
    census_free(&run->census);
    census_free(&run->rocfft);
    digest_set_free(&run->lines);
    free(run->report);
    summary_free(&run->summary);
    vector_free_items(&run->settings);
}

/* Those that the node has in no store of the user's. */
static size_t count_shared_kernels(struct run *run, struct digest_set *in_own_cache)
{
    AUTO(digest_set_free) struct digest_set shared = {0};
    stub_digest_keys((struct mirror){run->config.packs, run->config.mirror}, &shared);
    digest_set_filter(&shared, &run->census.rows, false);
    digest_set_filter(&shared, in_own_cache, false);
    return digest_set_count(&shared);
}

static bool choose_stores(struct run *run, struct error *err)
{
    const struct run_config *config = &run->config;
    if (!check_userdb(config, &run->census.rows, &run->source, err))
        return false;
    struct import_result imported = import_files(config, false);
    run->keyless = imported.keyless;
    if (quarantine_is_marked(config) && !quarantine_clear(config, err))
        return false;
    /* An earlier run saved those. */
    if (imported.stored)
        census_take(config, &(struct digest_set){0}, &run->census);
    if (config->model.build == BUILD_FILE_CACHE)
        own_cache_link_files(config);
    bool locked, shares = config->packs && !config->packs_unusable;
    AUTO(digest_set_free) struct digest_set in_own_cache = {0};
    if (!own_cache_add(config, &run->source, shares ? &in_own_cache : NULL, &locked, err))
        return false;
    run->shared_kernels = shares ? count_shared_kernels(run, &in_own_cache) : 0;
    return run_config_add_stores(config, shares, &run->source, err);
}

static bool serve(struct run *run, bool use_fuse, struct error *err)
{
    if (!serve_start(&run->service, &run->config, &run->source, use_fuse, err))
        return false;
    run->uses.notes = uses_path(run->service.supervisor.scratch);
    if (run->service.mounted)
        return true;
    /* kdb itself must never wait for the shared directory. */
    struct source_spec source = run->source;
    if (source.parts[source.count - 1].mirror && !publisher_copy_packs(&run->publisher)) {
        source.count--;
        run->shared_kernels = 0;
    }
    return serve_files(&run->service, &run->config, &source, err);
}

/* Beside the kernels: find and tuning records, and rocFFT's cache. */
static bool prepare_records(struct run *run, bool in_userdb, struct error *err)
{
    struct run_config *config = &run->config;
    if (!records_place(config, in_userdb, err) || !fft_place(config, err))
        return false;
    uses_begin(&run->uses, config);
    records_prepare(config);
    publisher_seed(&run->publisher);
    run->lines_are_whole = records_census(config, &run->lines);
    fft_census(config, NULL, &run->rocfft);
    return true;
}

static void count_kernels(struct run *run)
{
    struct summary *summary = &run->summary;
    size_t keyless = run->service.mounted ? 0 : import_files(&run->config, true).keyless;
    summary->keyless = keyless > run->keyless ? keyless - run->keyless : 0;
    if (summary->keyless)
        log_warning("%s: cannot hold the args of %zu new kernels in an extended attribute, so they "
                    "stay files, which serve only runs without FUSE",
                    run->config.files, summary->keyless);
    struct error err;
    if (run->mixed && !quarantine_clear(&run->config, &err))
        log_warning("%s; the next run tries again", error_message(&err).text);
    bool comparable = !digest_set_has(&run->census.rows, CENSUS_INCOMPLETE);
    if (comparable)
        census_take(&run->config, &run->census.rows, &summary->kernels);
    summary->sight.hides_compiles |= !comparable || summary->kernels.busy || run->mixed;
}

static void count_records(struct run *run)
{
    struct summary *summary = &run->summary;
    if (!run->lines_are_whole ||
        !records_find_searches(&run->config, &run->lines, &summary->searches) ||
        records_may_wander(&run->config))
        summary->sight.hides_searches = true;
    if (!run->rocfft.busy)
        fft_census(&run->config, &run->rocfft.rows, &summary->rocfft);
}

/* What an outer `kdb run` serves to another library is neither this one's stores nor its cache. */
static bool find_library(struct run_config *config, const struct call *call, struct error *err)
{
    const char *library = call_option(call, "miopen");
    return identity_find(config, call->operands, library, err) &&
           (identity_is_outers(config) || !environment_restore() ||
            identity_find(config, call->operands, library, err));
}

static const char *shared_option(const struct call *call)
{
    const char *shared = call_option(call, "shared");
    return shared ? shared : call_option(call, "shared-read-only");
}

/* Whatever fails here is the call's fault, and no command runs. */
static bool accept_call(struct run *run, const struct call *call, int *status, struct error *err)
{
    const char *source = call_option(call, "source"), *userdb = call_option(call, "userdb");
    struct run_config *config = &run->config;
    /* What MIOpen would find by itself is the default, and `auto` cannot be part of a list. */
    config->given_source = source && strcmp(source, "auto") != 0 ? source : NULL;
    config->tag = call_option(call, "tag");
    config->given_library = call_option(call, "miopen");
    config->given_userdb = userdb || config->tag;
    config->shared_read_only = call_option(call, "shared-read-only");
    struct error *unread = &config->model.unread;
    if (!find_library(config, call, err)) {
        if (config->given_library)
            return false;
        *unread = *err;
    }
    if (userdb && !placement_check_given(userdb, err))
        return false;
    if (!shared_option(call) || config->identity || unread->code)
        return true;
    *status = EXIT_WRONG_CALL;
    return fail(err, EINVAL,
                "--shared keeps each MIOpen's kernels apart, and no libMIOpen.so was found" REMEDY
                "name this MIOpen with --tag NAME, or give --miopen its library");
}

static bool prepare(struct run *run, const struct call *call, struct error *err)
{
    struct run_config *config = &run->config;
    const char *shared = shared_option(call), *userdb = call_option(call, "userdb");
    if (config->model.unread.code) {
        *err = config->model.unread;
        return false;
    }
    return (!shared || publisher_open(&run->publisher, config, shared, err)) &&
           placement_choose(config, userdb, err) && prepare_records(run, userdb, err) &&
           choose_stores(run, err) && serve(run, !call_option(call, "no-fuse"), err) &&
           environment_make(config, call->operands, &run->service, &run->loaded, &run->settings,
                            err);
}

/* As when a compressed store finds no room to be unpacked in, or its disk fails. */
static bool is_machines_fault(const struct error *err)
{
    static const int codes[] = {ENOSPC, EDQUOT, EFBIG, EROFS, ENOMEM, EMFILE, ENFILE, EBUSY};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (err->code == codes[i])
            return true;
    return (err->code == EACCES) != (err->cause == CAUSE_UNREADABLE);
}

/* Asked only after a failure, since serving opens the same stores. */
static bool check_source(const char *given, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    /* With a userdb, even a missing one, SOURCE need hold no store. */
    const struct catalog_config config = {
        .spec = &source, .userdb = "", .read_only = true, .no_wait = true};
    AUTO(cleanup_catalog)
    struct catalog *catalog =
        source_spec_parse(&source, given, err) ? catalog_open(&config, err) : NULL;
    return catalog || is_machines_fault(err);
}

/* A command that loads no MIOpen may write the userdb itself, for one that the user has named. */
static bool may_publish(void *context)
{
    struct run *run = context;
    enum loaded_verdict verdict = loaded_verdict(&run->loaded);
    if (run->mixed)
        return false;
    return verdict == LOADED_EXPECTED || verdict == LOADED_UNKNOWN ||
           (verdict == LOADED_NONE && (run->config.tag || run->config.given_library));
}

/* Leaves what is known of the job's library in the userdb, where it outlasts a SIGKILL. */
static enum loaded_verdict record_library(struct run *run)
{
    enum loaded_verdict verdict = loaded_verdict(&run->loaded);
    run->mixed |= verdict == LOADED_MIXED;
    if (verdict == LOADED_EXPECTED && !run->confirmed) {
        run->mixed |= !placement_confirm(&run->config, loaded_library(&run->loaded));
        run->confirmed = true;
    }
    if (run->mixed)
        quarantine_mark(&run->config, &run->census.rows);
    return verdict;
}

static int64_t work_meanwhile(void *context, bool got_sigterm)
{
    struct run *run = context;
    int64_t until_look = loaded_poll(&run->loaded);
    record_library(run);
    uses_poll(&run->uses);
    int64_t until_round = publisher_poll(&run->publisher, got_sigterm);
    return until_look < until_round ? until_look : until_round;
}

/* What makes the next start quick, or careful. */
static void leave_records(struct run *run, enum loaded_verdict verdict, int status)
{
    const struct census *kernels = &run->summary.kernels;
    struct error ignored;
    uses_add_compiled(&run->uses, kernels);
    if (verdict != LOADED_OTHER)
        uses_record(&run->config, &run->uses.used, run->config.state, &ignored);
    if (status == 0 && (kernels->new_keys.count || kernels->replaced))
        check_new_rows(&run->config);
    /* MIOpen throws at a damaged row, which ends a program by abort or with an error. */
    if (WIFEXITED(status) ? status != 0 : WTERMSIG(status) == SIGABRT)
        check_all_next_time(&run->config);
}

static void finish(struct run *run, int status)
{
    /* Another rank may have given the userdb back meanwhile. */
    run->confirmed = false;
    enum loaded_verdict verdict = record_library(run);
    uses_poll(&run->uses);
    /* SIGKILL may follow soon, and the driver can take a while to stop. */
    publisher_wind_down(&run->publisher);
    serve_stop(&run->service);
    loaded_report(&run->loaded);
    struct summary *summary = &run->summary;
    summary->served = true;
    summary->sight = loaded_sight(&run->loaded);
    loaded_remark(&run->loaded, &summary->remark);
    count_kernels(run);
    if (!summary->kernels.new_keys.count && !summary->kernels.replaced &&
        (verdict == LOADED_OTHER || (verdict == LOADED_NONE && !run->config.given_library)))
        placement_disown(&run->config);
    leave_records(run, verdict, status);
    publisher_finish(&run->publisher, &summary->taken, &summary->given);
    summary->taken.kernels = run->shared_kernels;
    count_records(run);
    summary_log(summary);
}

enum outcome {
    REFUSED,  /* a wrong call */
    UNSERVED, /* the command is still to be run */
    ENDED
};

/* `status` is the command's wait status once it has ended, and an exit status if it is refused. */
static enum outcome run_served(struct run *run, const struct call *call, int *status,
                               struct error *err)
{
    if (!accept_call(run, call, status, err))
        return REFUSED;
    if (prepare(run, call, err)) {
        announce(&run->config, &run->service);
        run->publisher.imports = !run->service.mounted;
        run->publisher.is_sure = may_publish;
        run->publisher.context = run;
        run->publisher.used = &run->uses.used;
        const struct child_config child = {call->operands, &run->settings, &run->service,
                                           work_meanwhile, run};
        if (child_run(&child, status, err)) {
            finish(run, *status);
            return ENDED;
        }
    }
    serve_stop(&run->service);
    placement_disown(&run->config);
    struct error wrong;
    if (!run->config.given_source || check_source(run->config.given_source, &wrong))
        return UNSERVED;
    *err = wrong;
    return REFUSED;
}

static int64_t rest(void *context, bool got_sigterm)
{
    (void)context, (void)got_sigterm;
    return 60 * SECOND;
}

/* kdb stays only if it has something to do afterwards. */
static void run_bare(const struct run *run, const struct call *call, int *status)
{
    struct error ignored;
    const struct child_config child = {call->operands, &(struct vector){.count = 0},
                                       &(struct service){.mounted = false}, rest, NULL};
    if (!(run->report || call_option(call, "expect-warm")) || !child_run(&child, status, &ignored))
        child_exec(call->operands);
}

/* The wait status to end with. A command that failed keeps its own. */
static int conclude(struct run *run, const struct call *call, int status)
{
    struct error err;
    run->summary.status = status;
    if (run->report && !summary_write(&run->summary, run->report, &err))
        log_warning("%s", error_message(&err).text);
    if (status != 0 || !call_option(call, "expect-warm") || summary_is_warm(&run->summary, &err))
        return status;
    log_error(&err);
    return W_EXITCODE(EXIT_FAILURE, 0);
}

static bool check_options(struct run *run, const struct call *call, struct error *err)
{
    const char *tag = call_option(call, "tag"), *report = call_option(call, "report");
    if (call_option(call, "shared") && call_option(call, "shared-read-only"))
        return fail(err, EINVAL, "give --shared or --shared-read-only, not both");
    return (!tag || identity_check_tag(tag, err)) &&
           (!report || (run->report = summary_check_report(report, err)));
}

/* Else a store or a socket would get that number, and our messages. The command finds it closed. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

/* False if the call is refused, with an exit status in `status`; else that is a wait status. */
static bool run_job(const struct call *call, int *status, struct error *err)
{
    AUTO(run_free) struct run run = {.summary.config = &run.config};
    *status = EXIT_WRONG_CALL;
    if (!check_options(&run, call, err))
        return false;
    AUTO_FREE char *program = executable_find(call->operands[0]);
    if (!program) {
        *status = child_refusal(call->operands[0], errno, err);
        return false;
    }
    fill_standard_descriptors();
    child_prepare();
    *status = EXIT_FAILURE;
    enum outcome outcome = run_served(&run, call, status, err);
    if (outcome != ENDED && !error_has_reason(err))
        error_set(err, err->code, NULL, "cannot serve the kernels: %s", strerror(err->code));
    if (outcome == REFUSED)
        return false;
    if (outcome == UNSERVED) {
        log_warning("%s; the command runs without kdbfs", error_message(err).text);
        run_bare(&run, call, status);
    }
    *status = conclude(&run, call, *status);
    return true;
}

int job_run(const struct call *call, struct error *err)
{
    int status;
    log_hide(LOG_CLASS_LAYOUT);
    if (call_option(call, "quiet"))
        log_hide_info();
    if (!run_job(call, &status, err))
        return status;
    /* Any status is now the command's, and nothing is left to say. */
    refuse(err, 0);
    return child_mirror(status);
}
