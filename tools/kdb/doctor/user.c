#include "kdb/doctor/user.h"

#include "base/path.h"
#include "kdb/cli/files.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/place.h"
#include "kdb/doctor/ranks.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/store.h"
#include "source/versions.h"
#include "store/formats/miopen_check.h"

static void report_drafts(struct exam *exam, const char *path, const struct files *files, bool cut)
{
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < files->list.count; i++) {
        const struct tree_file *file = files->list.items[i];
        if (kernel_state(file->kernel) == ROW_DRAFT && kernel_is_cut(file->kernel) == cut &&
            !count++)
            first = file->path;
    }
    if (count)
        report_finding(exam, "override-draft", path, NULL,
                       "has %zu draft%s that MIOpen does not load, such as %s, %s, or remove it "
                       "through a mount",
                       count, plural(count), first,
                       cut ? "which is cut off. Write it again, whole"
                           : "whose compiler options are unknown. Store it with `kdb put --args`");
}

static void check_drafts(struct exam *exam, const char *path)
{
    AUTO_FILES struct files files = {0};
    if (!probe_files(&files, path, QUERY_FILES))
        return;
    report_drafts(exam, path, &files, true);
    /* Such a build saves nothing else, and loads them through the mount. */
    if (exam->model.build != BUILD_FILE_CACHE)
        report_drafts(exam, path, &files, false);
}

static void check_rows(struct exam *exam, const struct probe *probe)
{
    const char *path = probe->path;
    report_note(exam, "user-database", path, NULL, "a user database with %zu kernel%s", probe->rows,
                plural(probe->rows));
    if (probe->throwing)
        report_finding(exam, "cache-bad-row", path,
                       probe->throwing < probe->rows ? cure_rewrite(exam, "--salvage ", path, path)
                                                     : cure_set_aside(exam, path),
                       "%zu of its kernels cannot be unpacked or fail their md5, so MIOpen throws "
                       "when it asks for one. Stop the jobs before the cure",
                       probe->throwing);
    else if (probe->unhashed)
        report_finding(
            exam, "old-schema", path, cure_set_aside(exam, path),
            "its table is that of early 2020, so MIOpen throws \"no such column: kernel_hash\"");
    else if (probe->rows && probe->from_windows == probe->rows)
        report_finding(exam, "windows-store", path, cure_set_aside(exam, path), FROM_WINDOWS);
    if (probe->private_rows)
        check_drafts(exam, path);
}

/* `is_copy`: the user has named the file, which may have been copied from a running job's. */
static void check_database(struct exam *exam, const char *directory, const char *path, bool is_copy)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (!place_examine_file(exam, ROLE_CACHE, directory,
                                exam_text(exam, "%s%s", path, suffixes[i])))
            return;
    struct probe probe = probe_user_rows(exam, path);
    bool is_usable = probe.state == STATE_VALID || probe.state == STATE_EMPTY;
    bool lacks_wal = is_copy && journal_is_missing(path);
    if (is_usable && lacks_wal && !probe.rows && !probe.private_rows)
        report_note(exam, "wal-missing", path, NULL, WAL_MISSING);
    if (is_usable)
        check_rows(exam, &probe);
    else if (!store_report_unread(exam, &probe))
        report_finding(exam, "cache-damaged", path,
                       probe.state == STATE_DAMAGED && probe_open(exam, path).state == STATE_VALID
                           ? cure_rewrite(exam, "--salvage ", path, path)
                           : cure_set_aside(exam, path),
                       "%s, so MIOpen throws. Use from two machines at once does this%s. Stop the "
                       "jobs before the cure",
                       probe.problem,
                       lacks_wal ? ", and so does a copy without its -wal file" : "");
}

/* Only kdbfs makes a database with no CU count in its name, when it cannot learn the count. */
static void check_name(struct exam *exam, const char *directory, const char *path)
{
    struct target target;
    struct error ignored;
    if (!target_parse_exactly(path, &target) || target.cu ||
        !(target.cu = gpus_cu_count(&exam->model.gpus, target.arch)) ||
        !probe_rows(exam, path, NULL, NULL).rows)
        return;
    const char *right = exam_text(exam, "%s/%s.ukdb", directory, target_format(&target).text);
    AUTO_SOURCE_SPEC struct source_spec both = {0};
    exam->out_of_memory |=
        !source_spec_add(&both, SOURCE_PATH, path, &ignored) ||
        (is_present(right) && !source_spec_add(&both, SOURCE_PATH, right, &ignored));
    report_finding(
        exam, "override-misplaced", path,
        exam_text(exam, "%s && %s", cure_install(exam, maker_merge(exam, "", &both), right),
                  cure_set_aside(exam, path)),
        "has kernels that MIOpen never loads, since it opens only %s. Stop the jobs before "
        "the cure",
        path_base(right));
}

static bool is_wanted(const struct exam *exam, const char *path)
{
    struct target named;
    bool wanted = exam->targets.count == 0;
    for (size_t i = 0; i < exam->targets.count && target_from_file_name(path, &named); i++)
        wanted |= strcmp(named.arch, ((const struct target *)exam->targets.items[i])->arch) == 0;
    return wanted;
}

static const char *version_directory(struct exam *exam, const char *directory)
{
    const struct model *model = &exam->model;
    bool moved = false, is_own = strcmp(directory, model->cache) == 0;
    if (is_own && model->cache_is_exact)
        return directory;
    struct error ignored;
    AUTO(versions_free)
    struct versions versions = {
        .top = {.path = strdup(directory), .only_version = is_own ? model->version : NULL}};
    return versions.top.path && versions_refresh(&versions, &moved, &ignored)
               ? exam_own(exam, strdup(versions_folder(&versions)->path))
               : directory;
}

void user_examine(struct exam *exam, const char *directory, bool chosen)
{
    const char *root = chosen ? ranks_root(exam, directory) : NULL;
    if (!root || strcmp(root, directory) != 0)
        directory = version_directory(exam, directory);
    report_note(exam, "user-cache", directory, NULL, "the user cache%s",
                is_present(directory) ? "" : ", not made yet");
    if (!place_examine(exam, ROLE_CACHE, directory))
        return;
    if (root)
        report_note(exam, "cache-temporary", directory, place_move(exam, ROLE_CACHE, directory),
                    "is temporary: what MIOpen compiles is lost when it is wiped");
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, folder_is_user_database, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (!is_wanted(exam, paths.items[i]))
            continue;
        check_database(exam, directory, paths.items[i], !chosen);
        if (chosen)
            check_name(exam, directory, paths.items[i]);
    }
}

static const char *find_warm(struct exam *exam, const char *directory, const struct target *target)
{
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, version_directory(exam, directory), folder_is_user_database, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (!is_database_for(paths.items[i], target))
            continue;
        const struct probe probe = probe_rows(exam, paths.items[i], NULL, NULL);
        if (probe.state == STATE_VALID && probe.rows > probe.from_windows)
            return probe.path;
    }
    return NULL;
}

const char *user_warm_database(struct exam *exam, const struct target *target)
{
    if (!exam->examines_machine)
        return NULL;
    const char *own = find_warm(exam, exam->model.cache, target);
    return own || !exam->model.run_userdb ? own : find_warm(exam, exam->model.run_userdb, target);
}

static void report_saved(struct exam *exam, const char *directory, const char *cache)
{
    AUTO(vector_free) struct vector paths = {0};
    if (!cache || strcmp(directory, cache) != 0)
        list_directory(exam, directory, folder_is_user_database, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        if (!is_wanted(exam, paths.items[i]))
            continue;
        struct probe probe = probe_rows(exam, paths.items[i], NULL, NULL);
        if (probe.state == STATE_VALID || probe.state == STATE_EMPTY)
            report_note(exam, "run-database", probe.path, NULL,
                        "has %zu kernel%s that kdb run saved, which a job loads only under kdb run",
                        probe.rows, plural(probe.rows));
        else
            report_note(exam, "run-database-unusable", probe.path, NULL,
                        "is where kdb run saves kernels, but is unusable: %s", probe.problem);
    }
}

void user_examine_saved(struct exam *exam, const char *cache)
{
    const struct model *model = &exam->model;
    if (!model->run_userdb)
        return;
    const char *inner = model->version
                            ? exam_own(exam, path_join(model->run_userdb, model->version))
                            : version_directory(exam, model->run_userdb);
    if (strcmp(inner, model->run_userdb) != 0)
        report_saved(exam, inner, cache);
    report_saved(exam, model->run_userdb, cache);
}

void user_examine_file(struct exam *exam, const char *path)
{
    const char *directory = exam_parent(exam, path);
    if (place_examine(exam, ROLE_CACHE, directory))
        check_database(exam, directory, path, true);
}
