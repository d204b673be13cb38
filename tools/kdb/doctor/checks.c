#include "kdb/doctor/checks.h"

#include "base/path.h"
#include "kdb/doctor/library.h"
#include "kdb/doctor/packs.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/ranks.h"
#include "kdb/doctor/records.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/supply.h"
#include "kdb/doctor/system.h"
#include "kdb/doctor/user.h"
#include "kdb/doctor/variables.h"
#include "object/library.h"
#include "source/folder.h"
#include "source/spec.h"
#include "source/suggest.h"
#include "tuning/read.h"

#include <ctype.h>

/* Where this user's MIOpen looks. */
struct machine {
    const char *system; /* NULL if no MIOpen was found */
    const char *cache;
};

static void check_system(struct exam *exam, const struct machine *machine)
{
    if (exam->model.build == BUILD_FILE_CACHE)
        return;
    AUTO(vector_free) struct vector ranks = {0};
    ranks_list(exam, machine->cache, &ranks);
    if (machine->system)
        system_examine(exam, machine->system, &ranks);
    else
        report_remark(exam, !exam->has_log, "no-miopen", "MIOpen", NULL,
                      "was found neither in /opt/rocm nor in a PyTorch wheel. Activate the job's "
                      "Python environment, set ROCM_PATH, or give --miopen or a SOURCE");
    if (exam->warned && !exam->findings)
        report_note(
            exam, "other-library", "the warning", NULL,
            "comes from an embedded build, or is about a file that has since changed: a stock "
            "MIOpen is silent about a missing store. Give --miopen the library that the job "
            "loads, or start the job under `kdb run`, which serves such a build");
}

static void check_cache(struct exam *exam, const struct machine *machine)
{
    user_examine(exam, machine->cache, true);
    /* Before ROCm 5.7 the cache stays where it is, and with no version nothing rules that out. */
    const char *at_home = exam_text(exam, "%s/.cache/miopen", exam->model.home);
    if (exam->model.cache_is_diverted && !exam->model.version && is_present(at_home))
        user_examine(exam, at_home, false);
}

static void check_records(struct exam *exam, const struct machine *machine)
{
    (void)machine;
    const char *directory = exam->expected_tuning ? exam->expected_tuning : exam->model.tuning;
    report_note(exam, "tuning-directory", directory, NULL,
                "where MIOpen keeps your find and tuning results");
    records_examine(exam, directory);
    records_explain(exam);
}

static void check_saved(struct exam *exam, const struct machine *machine)
{
    user_examine_saved(exam, machine->cache);
}

/* What `kdb doctor` with no SOURCE checks, in the order of the report. */
static void (*const machine_checks[])(struct exam *exam, const struct machine *machine) = {
    check_system,
    check_cache,
    check_saved,
    check_records,
};

static void examine_machine(struct exam *exam)
{
    struct machine machine = {exam->model.system, exam->model.cache};
    if (exam->expected_place)
        *(exam->expected_in_cache ? &machine.cache : &machine.system) = exam->expected_place;
    exam->examines_machine = true;
    variables_examine(exam);
    /* Findings about stores would mislead. */
    if (model_needs_preload(&exam->model)) {
        check_saved(exam, &(struct machine){0});
        check_records(exam, &machine);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(machine_checks); i++)
        machine_checks[i](exam, &machine);
}

/* A user database, or one of MIOpen's version directories. */
static bool is_cache_name(const char *name)
{
    return folder_is_user_database(name) || (isdigit((unsigned char)name[0]) && strchr(name, '.'));
}

static void examine_directory(struct exam *exam, const char *path)
{
    AUTO(vector_free) struct vector stores = {0};
    AUTO(vector_free) struct vector caches = {0};
    list_directory(exam, path, supply_is_store_name, &stores);
    list_directory(exam, path, is_cache_name, &caches);
    AUTO(vector_free) struct vector records = {0};
    list_directory(exam, path, tuning_name_is_users, &records);
    bool is_cache = exam->expected_in_cache || caches.count;
    if (records.count)
        records_examine(exam, path);
    if (stores.count || !(is_cache || records.count))
        system_examine(exam, path, NULL);
    if (is_cache)
        user_examine(exam, path, false);
}

static bool is_library(const char *path)
{
    struct error ignored;
    AUTO(library_free) struct library library = {0};
    return library_read(path, LIBRARY_LINKS, &library, &ignored) ||
           span_starts(span_of(path_base(path)), "libMIOpen");
}

static bool is_log(struct exam *exam, const char *path)
{
    static const char *const extensions[] = {".log", ".out", ".err"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(path, extensions[i]))
            return probe_open(exam, path).state == STATE_JUNK;
    return false;
}

static bool examine_part(struct exam *exam, const char *part, struct error *err)
{
    const char *path = exam_own(exam, path_absolute(part));
    struct stat status;
    if (lstat(path, &status) != 0 && errno != EACCES)
        return fail_on_path(err, path) || suggest_path(path, err);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        examine_directory(exam, path);
    } else if (is_library(path)) {
        model_free(&exam->model);
        if (!model_ask(&(struct model_query){.library = path}, &exam->model, err) ||
            !library_examine(exam, err))
            return false;
        if (exam->expects)
            examine_machine(exam);
    } else if (!folder_is_store(path_base(path)) && S_ISREG(status.st_mode) && tuning_probe(path)) {
        records_examine_file(exam, path);
    } else if (is_log(exam, path)) {
        return fail_at(err, EINVAL, part, "not a store" REMEDY "give a job's log with --log");
    } else if (path_has_extension(path, ".ukdb")) {
        user_examine_file(exam, path);
    } else {
        system_examine_file(exam, path);
        if (exam->expects)
            system_examine(exam, exam_parent(exam, path), NULL);
    }
    return true;
}

static bool examine_source(struct exam *exam, const char *text, struct error *err)
{
    if (is_present(text))
        return examine_part(exam, text, err);
    if (!text[strspn(text, ":")])
        return fail(err, EINVAL,
                    "SOURCE is empty" REMEDY "give a store or a directory, or leave it out");
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    if (!suggest_source(&source, text, err))
        return false;
    for (const struct source_part *part = source.parts; part < source.parts + source.count;
         part++) {
        if (part->kind == SOURCE_PACKS)
            packs_examine(exam, exam_own(exam, path_absolute(part->path)));
        else if (!examine_part(exam, part->path, err))
            return false;
    }
    return true;
}

bool checks_run(struct exam *exam, const char *source, struct error *err)
{
    source = source && strcmp(source, "auto") != 0 ? source : NULL;
    const struct model *model = &exam->model;
    bool given = model->origin == ORIGIN_GIVEN;
    if (model->library && (given || !source) && !library_examine(exam, err)) {
        if (given)
            return false;
        report_note(exam, "library-unread", model->library, NULL, "not examined (%s)",
                    error_message(err).text);
        refuse(err, 0);
    }
    if (source && !(given && model_needs_preload(model)))
        return examine_source(exam, source, err);
    examine_machine(exam);
    return true;
}
