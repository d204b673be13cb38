#include "kdb/run/job.h"

#include "base/log.h"
#include "base/text.h"
#include "kdb/run/check.h"
#include "kdb/run/child.h"
#include "kdb/run/environment.h"
#include "kdb/run/identity.h"
#include "kdb/run/import.h"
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
    struct vector settings; /* for child_run */
};

static void run_free(struct run *run)
{
    serve_free(&run->service);
    publisher_close(&run->publisher);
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
    /* An earlier run saved those. */
    if (imported.stored)
        census_take(config, &(struct digest_set){0}, &run->census);
    return run_config_add_stores(config, config->packs && !config->packs_unusable, &run->source,
                                 err);
}

static void announce(const struct run *run)
{
    const struct run_config *config = &run->config;
    const char *stores = run_config_stores(config);
    AUTO_BUFFER struct buffer line = {0};
    if (config->library)
        buffer_printf(&line, "%s build %s", config->embedded ? "embedded" : "stock",
                      config->library);
    else
        buffer_add_text(&line,
                        "found no libMIOpen.so (--miopen names it), so assuming a stock build");
    buffer_printf(&line, "; source %s; userdb %s; ", stores ? stores : "none", config->userdb);
    if (config->packs)
        buffer_printf(&line, "shared %s; ", config->packs);
    if (run->service.mounted)
        buffer_printf(&line, "mounted on %s", run->service.top);
    else
        buffer_printf(&line, "serving real files (%s)", error_message(&run->service.why_not).text);
    log_info("%s", buffer_span(&line).data);
}

static void report_saved(struct run *run)
{
    size_t keyless = run->service.mounted ? 0 : import_files(&run->config, true).keyless;
    if (keyless > run->keyless)
        log_warning("%s: cannot hold the args of %zu new kernels in an extended attribute, so they "
                    "stay files, which serve only runs without FUSE",
                    run->config.files, keyless - run->keyless);
    AUTO(census_free) struct census now = {0};
    census_take(&run->config, &run->census.rows, &now);
    log_info("saved %zu kernel%s in %s", now.added, plural(now.added),
             now.place ? now.place : run->config.userdb);
}

static bool open_shared(struct run *run, const char *given, int *status, struct error *err)
{
    if (!given || run->config.identity)
        return !given || publisher_open(&run->publisher, &run->config, given, err);
    *status = EXIT_WRONG_CALL;
    return fail(err, EINVAL,
                "--shared keeps each MIOpen's kernels apart, and no libMIOpen.so was found" REMEDY
                "name this MIOpen with --tag NAME, or give --miopen its library");
}

/* `status` is the command's wait status. A failure may leave an exit status there. */
static bool run_to_end(const struct call *call, int *status, struct error *err)
{
    AUTO(run_free) struct run run = {.config.given_source = call_option(call, "source")};
    /* What MIOpen would find by itself is the default, and `auto` cannot be part of a list. */
    if (run.config.given_source && strcmp(run.config.given_source, "auto") == 0)
        run.config.given_source = NULL;
    if (!identity_find(&run.config, call->operands, call_option(call, "miopen"),
                       call_option(call, "tag"), err) ||
        !open_shared(&run, call_option(call, "shared"), status, err) ||
        !userdb_prepare(&run.config, call_option(call, "userdb"), err) ||
        !choose_stores(&run, err) ||
        !serve_start(&run.service, &run.config, &run.source, !call_option(call, "no-fuse"), err) ||
        !environment_make(&run.config, &run.service, &run.settings, err))
        return false;
    announce(&run);
    run.publisher.imports = !run.service.mounted;
    if (!child_run(call->operands, &run.settings, &run.publisher, status, err))
        return false;
    /* SIGKILL may follow soon, and the driver can take a while to stop. */
    publisher_wind_down(&run.publisher);
    serve_stop(&run.service);
    report_saved(&run);
    publisher_finish(&run.publisher);
    return true;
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
    if (!run_to_end(call, &status, err)) {
        if (!error_has_reason(err))
            error_set(err, err->code, NULL, "cannot serve the kernels: %s", strerror(err->code));
        return status;
    }
    /* Any status is now the command's, and nothing is left to say. */
    refuse(err, 0);
    return child_mirror(status);
}
