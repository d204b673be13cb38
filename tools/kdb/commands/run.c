/* kdb run: a command, with MIOpen's kernels served to it and kept for the next time. */
#include "kdb/run/run.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/catalog.h"
#include "kdb/cli/command.h"
#include "miopen/places.h"
#include "miopen/program.h"
#include "source/source.h"

#include <fcntl.h>
#include <inttypes.h>

#define PRELOAD "libkdbfs-preload.so"
#define OPEN_ATTEMPTS 10

struct run {
    struct plan plan;
    struct digest_set census;
    size_t keyless; /* kernels that were files alone at the start */
    char *scratch;
    struct keeper keeper;
    struct publisher publisher;
    bool mounted;
    struct error why_not;   /* it is not */
    char *top, *db;         /* for KDBFS_MOUNT and MIOPEN_SYSTEM_DB_PATH */
    struct vector settings; /* for child_run */
};

static void run_free(struct run *run)
{
    keeper_stop(&run->keeper);
    if (run->scratch)
        scratch_remove(run->scratch);
    struct plan *plan = &run->plan;
    char *const strings[] = {plan->library, plan->identity, plan->sysdb,  plan->userdb,
                             plan->state,   plan->source,   plan->files,  run->scratch,
                             run->top,      run->db,        plan->shared, plan->packs};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free(strings[i]);
    publisher_close(&run->publisher);
    digest_set_free(&run->census);
    vector_free_items(&run->settings);
}

static void add_part(struct buffer *source, const char *prefix, const char *path)
{
    buffer_printf(source, "%s%s", source->size ? ":" : "", prefix);
    for (; *path; path++)
        buffer_printf(source, "%s%c", *path == ':' ? "\\" : "", *path);
}

void plan_add_source(struct buffer *source, const char *path)
{
    add_part(source, "", path);
}

void plan_add_system(const struct plan *plan, struct buffer *source)
{
    if (plan->given_source)
        buffer_printf(source, "%s%s", source->size ? ":" : "", plan->given_source);
    else if (plan->sysdb)
        plan_add_source(source, plan->sysdb);
}

void plan_add_shared(const struct plan *plan, struct buffer *source)
{
    add_part(source, SOURCE_PACKS_PREFIX, plan->packs);
}

static bool add_stores(const struct plan *plan, struct buffer *source, struct error *err)
{
    plan_add_system(plan, source);
    if (source->size == 0 && !plan->given_source)
        plan_add_source(source, plan->userdb);
    if (plan->packs && !plan->packs_hang)
        plan_add_shared(plan, source);
    return buffer_ok(source, err);
}

/*
 * Checks the user's databases, and names in SOURCE those that lie in userdb itself: they are then
 * served also when MIOpen, and the mount with it, moves into a version directory.
 */
static bool choose_stores(struct run *run, struct error *err)
{
    struct plan *plan = &run->plan;
    AUTO_CLOSE int lock = userdb_lock(plan);
    AUTO(vector_free_items) struct vector paths = {0};
    AUTO_BUFFER struct buffer source = {0};
    if (!userdb_list(plan, &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++)
        if (aside_check(plan, paths.items[i]) && userdb_is_loose(plan, paths.items[i]))
            plan_add_source(&source, paths.items[i]);
    run->keyless = import_files(plan);
    if (!add_stores(plan, &source, err))
        return false;
    plan->source = STEAL(source.data);
    const char *stores = plan->given_source ? plan->given_source : plan->sysdb;
    AUTO_FREE char *whole = stores ? path_absolute(stores) : NULL;
    uint64_t seed = plan->packs ? digest_of(span_of(plan->packs), 0) : 0;
    plan->files = text_format("%s/files-%016" PRIx64, plan->state,
                              digest_of(span_of(whole ? whole : ""), seed));
    return allocated(plan->files, err);
}

static bool serve_files(struct run *run, struct error *err)
{
    const struct plan *plan = &run->plan;
    AUTO_CLOSE int lock = userdb_lock(plan);
    struct catalog_config config = {
        .source = plan->source, .userdb = plan->userdb, .sysdb = plan->sysdb};
    AUTO(cleanup_catalog) struct catalog *catalog = catalog_open(&config, err);
    /* Another rank's MIOpen may be creating or closing a database that SOURCE names. */
    for (int attempt = 1;
         !catalog && attempt < OPEN_ATTEMPTS && strstr(error_message(err).text, plan->userdb);
         attempt++) {
        clock_sleep(20 * MILLISECOND);
        catalog = catalog_open(&config, err);
    }
    if (!catalog)
        return false;
    if (plan->embedded) {
        run->top = allocated(strdup(plan->files), err);
        return run->top && cache_serve(plan, catalog, err);
    }
    run->db = allocated(path_join(run->scratch, "db"), err);
    return run->db && stores_serve(plan, catalog, run->db, err);
}

/* If the driver failed over a store rather than over FUSE, serve_files fails in the same way. */
static bool serve(struct run *run, bool use_fuse, struct error *err)
{
    run->scratch = scratch_make(err);
    AUTO_FREE char *point = run->scratch ? allocated(path_join(run->scratch, "mnt"), err) : NULL;
    if (!point ||
        !keeper_start(&run->keeper, &run->plan, run->scratch, use_fuse ? point : NULL, err))
        return false;
    run->mounted =
        use_fuse ? keeper_wait(&run->keeper, &run->why_not) : fail(&run->why_not, 0, "--no-fuse");
    if (!run->mounted)
        return serve_files(run, err);
    run->top = STEAL(point);
    run->db = allocated(path_join(run->top, ".miopen/db"), err);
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
        library = path_join(run->scratch, PRELOAD);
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
    bool embedded = run->plan.embedded;
    return set(run, "MIOPEN_SYSTEM_DB_PATH", embedded ? NULL : run->db, err) &&
           set(run, "MIOPEN_CUSTOM_CACHE_DIR", run->plan.userdb, err) &&
           set(run, "KDBFS_MOUNT", run->top, err) && (!embedded || set_preload(run, err));
}

static void announce(const struct run *run)
{
    const struct plan *plan = &run->plan;
    const char *stores = plan->given_source ? plan->given_source : plan->sysdb;
    AUTO_BUFFER struct buffer line = {0};
    if (plan->library)
        buffer_printf(&line, "%s build %s", plan->embedded ? "embedded" : "stock", plan->library);
    else
        buffer_add_text(&line,
                        "found no libMIOpen.so (--miopen names it), so assuming a stock build");
    buffer_printf(&line, "; source %s; userdb %s; ", stores ? stores : "none", plan->userdb);
    if (plan->packs)
        buffer_printf(&line, "shared %s; ", plan->packs);
    if (run->mounted)
        buffer_printf(&line, "mounted on %s", run->top);
    else
        buffer_printf(&line, "serving real files (%s)", error_message(&run->why_not).text);
    log_info("%s", buffer_span(&line).data);
}

static void take_stock(struct run *run)
{
    AUTO_CLOSE int lock = userdb_lock(&run->plan);
    size_t keyless = run->mounted ? 0 : import_files(&run->plan);
    if (keyless > run->keyless)
        log_warning("%s: cannot hold the args of %zu new kernels in an extended attribute, so they "
                    "stay files, which serve only runs without FUSE",
                    run->plan.files, keyless - run->keyless);
    census_report(&run->plan, &run->census);
}

static bool open_shared(struct run *run, const char *given, int *status, struct error *err)
{
    if (!given || run->plan.identity)
        return !given || publisher_open(&run->publisher, &run->plan, given, err);
    *status = EXIT_WRONG_CALL;
    return fail(err, EINVAL,
                "--shared keeps each MIOpen's kernels apart, and no libMIOpen.so was found" REMEDY
                "name this MIOpen with --tag NAME, or give --miopen its library");
}

/* `status` is the command's wait status. A failure may leave an exit status there. */
static bool run_to_end(const struct call *call, int *status, struct error *err)
{
    AUTO(run_free)
    struct run run = {.plan.given_source = call_option(call, "source"), .keeper.line = -1};
    /* What MIOpen would find by itself is the default, and `auto` cannot be part of a list. */
    if (run.plan.given_source && strcmp(run.plan.given_source, "auto") == 0)
        run.plan.given_source = NULL;
    if (!identity_find(&run.plan, call->operands, call_option(call, "miopen"),
                       call_option(call, "tag"), err) ||
        !open_shared(&run, call_option(call, "shared"), status, err) ||
        !userdb_prepare(&run.plan, call_option(call, "userdb"), err) || !choose_stores(&run, err) ||
        !serve(&run, !call_option(call, "no-fuse"), err) || !set_variables(&run, err))
        return false;
    census_take(&run.plan, &run.census);
    announce(&run);
    run.publisher.imports = !run.mounted;
    if (!child_run(call->operands, &run.settings, &run.publisher, status, err))
        return false;
    /* SIGKILL may follow soon, and the driver can take a while to stop. */
    publisher_wind_down(&run.publisher);
    keeper_stop(&run.keeper);
    take_stock(&run);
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

static int run_main(const struct call *call, struct error *err)
{
    const char *tag = call_option(call, "tag");
    if (tag && !identity_check_tag(tag, err))
        return EXIT_WRONG_CALL;
    AUTO_FREE char *program = program_find(call->operands[0]);
    if (!program)
        return child_refusal(call->operands[0], errno, err);
    fill_standard_descriptors();
    child_prepare();
    log_filter(mount_is_news);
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

const struct command run_command = {
    .name = "run",
    .summary = "Run a command, and keep the kernels that its MIOpen compiles",
    .usage = "[OPTIONS] -- COMMAND...",
    .details =
        "Finds the libMIOpen.so that COMMAND will load, embedded builds included, and serves\n"
        "it the stores and the kernels of earlier runs. The exit status is COMMAND's.\n",
    .example = "  kdb run -- python train.py\n"
               "  kdb run --source ~/gfx90a68.kdb --tag torch-1.13 -- ./job.sh\n"
               "  srun kdb run --shared /scratch/kernels -- python train.py\n",
    .options =
        {
            {.name = "source",
             .value = "SOURCE",
             .help = "stores to serve (MIOpen's own db directory)"},
            {.name = "userdb",
             .value = "DIR",
             .help = "where kernels are saved (~/.cache/kdbfs/user/IDENTITY)"},
            {.name = "shared",
             .value = "DIR",
             .help = "share kernels with other nodes through DIR"},
            {.name = "miopen", .value = "LIB", .help = "the libMIOpen.so that COMMAND loads"},
            {.name = "tag", .value = "NAME", .help = "the IDENTITY (the library's build ID)"},
            {.name = "no-fuse", .help = "serve real files on local disk, and mount nothing"},
        },
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .takes_command = true,
    .function = run_main,
};
