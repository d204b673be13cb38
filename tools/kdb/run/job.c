#include "kdb/run/job.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/catalog.h"
#include "kdb/run/check.h"
#include "kdb/run/child.h"
#include "kdb/run/environment.h"
#include "kdb/run/identity.h"
#include "kdb/run/import.h"
#include "kdb/run/own_cache.h"
#include "kdb/run/placement.h"
#include "kdb/run/publisher.h"
#include "kdb/run/quarantine.h"
#include "kdb/run/serve.h"
#include "miopen/program.h"

#include <fcntl.h>

struct run {
    struct run_config config;
    struct source_spec source;
    struct census census; /* at the start */
    size_t keyless;       /* kernels that were files alone then */
    struct service service;
    struct publisher publisher;
    struct loaded loaded;
    bool mixed;             /* two libraries have had the userdb */
    bool confirmed;         /* the userdb's record, by what was loaded */
    struct vector settings; /* for child_run */
};

static void run_free(struct run *run)
{
    serve_free(&run->service);
    publisher_close(&run->publisher);
    loaded_free(&run->loaded);
    run_config_free(&run->config);
    source_spec_free(&run->source);
    census_free(&run->census);
    vector_free_items(&run->settings);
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
    bool locked;
    if (!own_cache_add(config, &run->source, &locked, err))
        return false;
    return run_config_add_stores(config, config->packs && !config->packs_unusable, &run->source,
                                 err);
}

static void announce(const struct run *run)
{
    const struct run_config *config = &run->config;
    const char *stores = run_config_stores(config);
    AUTO_BUFFER struct buffer line = {0};
    static const char *const builds[] = {[BUILD_STOCK] = "stock",
                                         [BUILD_EMBEDDED] = "embedded",
                                         [BUILD_FILE_CACHE] = "file-cache",
                                         [BUILD_NO_CACHE] = "cacheless"};
    if (config->library)
        buffer_printf(&line, "%s build %s", builds[config->model.build], config->library);
    else
        buffer_add_text(&line,
                        "found no libMIOpen.so (--miopen names it), so assuming a stock build");
    buffer_printf(&line, "; source %s; userdb %s; ", stores ? stores : "none", config->userdb);
    for (size_t i = 0; i < config->caches.count; i++)
        buffer_printf(&line, "cache %s; ", (const char *)config->caches.items[i]);
    if (config->packs)
        buffer_printf(&line, "shared %s; ", config->packs);
    if (run->service.mounted)
        buffer_printf(&line, "mounted on %s", run->service.top);
    else
        buffer_printf(&line, "serving real files (%s)", error_message(&run->service.why_not).text);
    if (!run->service.mounted && !identity_has_count(config))
        buffer_add_text(&line, "; the GPU's CU count is unknown (MIOPEN_DEVICE_CU gives it)");
    log_info("%s", buffer_span(&line).data);
    identity_warn(config, !run->service.mounted);
}

/* Returns how many. */
static size_t report_saved(struct run *run)
{
    size_t keyless = run->service.mounted ? 0 : import_files(&run->config, true).keyless;
    if (keyless > run->keyless)
        log_warning("%s: cannot hold the args of %zu new kernels in an extended attribute, so they "
                    "stay files, which serve only runs without FUSE",
                    run->config.files, keyless - run->keyless);
    struct error err;
    if (run->mixed && !quarantine_clear(&run->config, &err))
        log_warning("%s; the next run tries again", error_message(&err).text);
    AUTO(census_free) struct census now = {0};
    census_take(&run->config, &run->census.rows, &now);
    AUTO_BUFFER struct buffer remark = {0};
    loaded_remark(&run->loaded, &remark);
    log_info("saved %zu kernel%s in %s%s", now.added, plural(now.added),
             now.place ? now.place : run->config.userdb, buffer_span(&remark).data);
    return now.added;
}

/* What an outer `kdb run` serves to another library is neither this one's stores nor its cache. */
static bool find_library(struct run_config *config, const struct call *call, struct error *err)
{
    const char *library = call_option(call, "miopen");
    return identity_find(config, call->operands, library, err) &&
           (identity_is_outers(config) || !environment_restore() ||
            identity_find(config, call->operands, library, err));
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
    struct error *unread = &config->model.unread;
    if (!find_library(config, call, err)) {
        if (config->given_library)
            return false;
        *unread = *err;
    }
    if (userdb && !placement_check_given(userdb, err))
        return false;
    if (!call_option(call, "shared") || config->identity || unread->code)
        return true;
    *status = EXIT_WRONG_CALL;
    return fail(err, EINVAL,
                "--shared keeps each MIOpen's kernels apart, and no libMIOpen.so was found" REMEDY
                "name this MIOpen with --tag NAME, or give --miopen its library");
}

static bool prepare(struct run *run, const struct call *call, struct error *err)
{
    struct run_config *config = &run->config;
    const char *shared = call_option(call, "shared");
    if (config->model.unread.code) {
        *err = config->model.unread;
        return false;
    }
    return (!shared || publisher_open(&run->publisher, config, shared, err)) &&
           placement_choose(config, call_option(call, "userdb"), err) && choose_stores(run, err) &&
           serve_start(&run->service, config, &run->source, !call_option(call, "no-fuse"), err) &&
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
static enum loaded_verdict take_note(struct run *run)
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
    take_note(run);
    int64_t until_round = publisher_poll(&run->publisher, got_sigterm);
    return until_look < until_round ? until_look : until_round;
}

static void finish(struct run *run)
{
    /* Another rank may have given the userdb back meanwhile. */
    run->confirmed = false;
    enum loaded_verdict verdict = take_note(run);
    /* SIGKILL may follow soon, and the driver can take a while to stop. */
    publisher_wind_down(&run->publisher);
    serve_stop(&run->service);
    loaded_report(&run->loaded);
    if (!report_saved(run) &&
        (verdict == LOADED_OTHER || (verdict == LOADED_NONE && !run->config.given_library)))
        placement_disown(&run->config);
    publisher_finish(&run->publisher);
}

enum outcome {
    REFUSED,  /* a wrong call */
    UNSERVED, /* the command is still to be run */
    ENDED
};

/* `status` is the command's wait status once it has ended, and an exit status if it is refused. */
static enum outcome run_served(const struct call *call, int *status, struct error *err)
{
    AUTO(run_free) struct run run = {0};
    if (!accept_call(&run, call, status, err))
        return REFUSED;
    if (prepare(&run, call, err)) {
        announce(&run);
        run.publisher.imports = !run.service.mounted;
        run.publisher.is_sure = may_publish;
        run.publisher.context = &run;
        const struct child_plan plan = {call->operands, &run.settings, &run.service, work_meanwhile,
                                        &run};
        if (child_run(&plan, status, err)) {
            finish(&run);
            return ENDED;
        }
    }
    placement_disown(&run.config);
    struct error wrong;
    if (!run.config.given_source || check_source(run.config.given_source, &wrong))
        return UNSERVED;
    *err = wrong;
    return REFUSED;
}

/* Else a store or a socket would get that number, and our messages. The command finds it closed. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            return;
}

int job_run(const struct call *call, struct error *err)
{
    const char *tag = call_option(call, "tag");
    if (tag && !identity_check_tag(tag, err))
        return EXIT_WRONG_CALL;
    AUTO_FREE char *program = program_find(call->operands[0]);
    if (!program)
        return child_refusal(call->operands[0], errno, err);
    fill_standard_descriptors();
    child_prepare();
    log_hide(LOG_CLASS_LAYOUT);
    int status = EXIT_FAILURE;
    enum outcome outcome = run_served(call, &status, err);
    if (outcome != ENDED && !error_has_reason(err))
        error_set(err, err->code, NULL, "cannot serve the kernels: %s", strerror(err->code));
    if (outcome == REFUSED)
        return status;
    if (outcome == UNSERVED) {
        log_warning("%s; the command runs without kdbfs", error_message(err).text);
        child_exec(call->operands);
    }
    /* Any status is now the command's, and nothing is left to say. */
    refuse(err, 0);
    return child_mirror(status);
}
