#include "kdb/run/job.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/run/cache.h"
#include "kdb/run/check.h"
#include "kdb/run/child.h"
#include "kdb/run/identity.h"
#include "kdb/run/import.h"
#include "kdb/run/stores.h"
#include "kdb/run/supervisor.h"
#include "miopen/places.h"
#include "miopen/program.h"

#include <fcntl.h>

#define PRELOAD "libkdbfs-preload.so"
#define LOCK_PATIENCE (200 * MILLISECOND)

struct run {
    struct run_config config;
    struct source_spec source;
    struct census census; /* at the start */
    size_t keyless;       /* kernels that were files alone then */
    struct supervisor supervisor;
    struct publisher publisher;
    bool mounted;
    struct error why_not;   /* it is not */
    char *top, *db;         /* for KDBFS_MOUNT and MIOPEN_SYSTEM_DB_PATH */
    struct vector settings; /* for child_run */
};

static void run_free(struct run *run)
{
    supervisor_stop(&run->supervisor);
    publisher_close(&run->publisher);
    run_config_free(&run->config);
    source_spec_free(&run->source);
    census_free(&run->census);
    free(run->top);
    free(run->db);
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

/* True once the first wait began more than a moment ago. `context` starts as 0. */
static bool has_waited_long(void *context)
{
    int64_t *deadline = context;
    if (!*deadline)
        *deadline = clock_steady() + LOCK_PATIENCE;
    return clock_steady() > *deadline;
}

/*
 * Files cannot catch up later as a mount does. So a user database is left out only if its lock
 * outlasts the usual ones, such as that of another rank that is closing it.
 */
static struct catalog *open_stores(const struct run *run, bool *complete, struct error *err)
{
    struct catalog_config config = {
        .spec = &run->source, .userdb = run->config.userdb, .sysdb = run->config.sysdb};
    int64_t deadline = 0;
    interrupt_watch(has_waited_long, &deadline);
    struct catalog *catalog = catalog_open(&config, err);
    interrupt_watch(NULL, NULL);
    *complete = catalog != NULL;
    config.no_wait = true;
    return catalog ? catalog : catalog_open(&config, err);
}

static bool serve_files(struct run *run, struct error *err)
{
    const struct run_config *config = &run->config;
    bool complete;
    AUTO_CLOSE int lock = -1;
    if (!userdb_lock(config, NULL, &lock, err))
        return false;
    AUTO(cleanup_catalog) struct catalog *catalog = open_stores(run, &complete, err);
    if (!catalog)
        return false;
    if (config->embedded) {
        run->top = allocated(strdup(config->files), err);
        return run->top && cache_serve(config, catalog, complete, err);
    }
    run->db = allocated(path_join(run->supervisor.scratch, "db"), err);
    return run->db && stores_serve(config, catalog, run->db, err);
}

/* If the driver failed over a store rather than over FUSE, serve_files fails in the same way. */
static bool serve(struct run *run, bool use_fuse, struct error *err)
{
    if (!supervisor_start(&run->supervisor, &run->config, &run->source, use_fuse, err))
        return false;
    run->mounted = use_fuse ? supervisor_wait(&run->supervisor, &run->why_not)
                            : fail(&run->why_not, 0, "--no-fuse");
    if (!run->mounted)
        return serve_files(run, err);
    run->top = allocated(strdup(run->supervisor.mountpoint), err);
    run->db = run->top ? allocated(path_join(run->top, ".miopen/db"), err) : NULL;
    return run->db != NULL;
}

static bool set(struct run *run, const char *name, const char *value, struct error *err)
{
    return vector_adopt(&run->settings, value ? text_format("%s=%s", name, value) : strdup(name),
                        err);
}

static bool set_preload(struct run *run, struct error *err)
{
    AUTO_FREE char *library = identity_own_file(PRELOAD, "../lib{,64,/*-linux-gnu}/kdbfs");
    if (!library)
        return fail(err, ENOENT,
                    "an embedded MIOpen needs " PRELOAD
                    ", which is neither beside kdb nor in ../lib/kdbfs from there" REMEDY
                    "run 'make install'");
    /* The loader has no way to quote these. */
    if (strpbrk(library, " :$")) {
        AUTO_FREE char *real = STEAL(library);
        library = path_join(run->supervisor.scratch, PRELOAD);
        if (!library || symlink(real, library) != 0)
            return fail_errno_at(err, real, "cannot link to it");
    }
    const char *others = places_variable("LD_PRELOAD");
    return vector_adopt(
        &run->settings,
        text_format("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ? others : ""), err);
}

static bool set_variables(struct run *run, struct error *err)
{
    bool embedded = run->config.embedded;
    return set(run, "MIOPEN_SYSTEM_DB_PATH", embedded ? NULL : run->db, err) &&
           set(run, "MIOPEN_CUSTOM_CACHE_DIR", run->config.userdb, err) &&
           set(run, "KDBFS_MOUNT", run->top, err) && (!embedded || set_preload(run, err));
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
    if (run->mounted)
        buffer_printf(&line, "mounted on %s", run->top);
    else
        buffer_printf(&line, "serving real files (%s)", error_message(&run->why_not).text);
    log_info("%s", buffer_span(&line).data);
}

static void report_saved(struct run *run)
{
    size_t keyless = run->mounted ? 0 : import_files(&run->config, true).keyless;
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
        !choose_stores(&run, err) || !serve(&run, !call_option(call, "no-fuse"), err) ||
        !set_variables(&run, err))
        return false;
    announce(&run);
    run.publisher.imports = !run.mounted;
    if (!child_run(call->operands, &run.settings, &run.publisher, status, err))
        return false;
    /* SIGKILL may follow soon, and the driver can take a while to stop. */
    publisher_wind_down(&run.publisher);
    supervisor_stop(&run.supervisor);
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
