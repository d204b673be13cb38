#include "kdb/doctor/user.h"

#include "base/filesystem.h"
#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/ranks.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/store.h"
#include "source/versions.h"

#include <sys/statvfs.h>

/* The first of these that is local and ours to write. The last has to do in any case. */
static const char *new_place(struct exam *exam, const char *old)
{
    const char *name = exam_text(exam, "miopen-cache-%u", geteuid());
    const char *parents[] = {exam->home, "/var/tmp", exam->temporary, "/dev/shm"};
    const char *place = NULL;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        place = exam_own(exam, path_join(parents[i], name));
        if (strcmp(parents[i], "/") != 0 && can_access(parents[i], W_OK | X_OK) &&
            !filesystem_network_kind(place) && !path_is_under(old, place) &&
            (!is_present(place) || is_mine(place)))
            break;
    }
    return place;
}

/* Takes along each database that can be read, with its log, unless the new place has its own. */
static const char *cure_move(struct exam *exam, const char *directory)
{
    const char *place = new_place(exam, directory);
    const char *word = quoted(exam, place);
    const char *cure = exam_text(exam, "mkdir -p -m 700 %s", word);
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, folder_is_user_database, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i], *log = exam_text(exam, "%s-wal", path);
        if (can_access(path, R_OK) && !is_present(exam_text(exam, "%s/%s", place, path_base(path))))
            cure = exam_text(exam, "%s && cp --no-preserve=mode %s%s %s", cure, quoted(exam, path),
                             can_access(log, R_OK) ? exam_text(exam, " %s", quoted(exam, log)) : "",
                             word);
    }
    return exam_text(exam, "%s && export MIOPEN_CUSTOM_CACHE_DIR=%s", cure, word);
}

/* `path` is what MIOpen needs in order to save into `directory`. */
static bool check_rights(struct exam *exam, const char *directory, const char *path, int rights)
{
    if (can_access(path, rights))
        return true;
    struct statvfs volume;
    struct stat status = {0};
    const char *effect = "so MIOpen cannot save a kernel, and throws";
    if (statvfs(path, &volume) == 0 && (volume.f_flag & ST_RDONLY))
        report_finding(exam, "cache-read-only", path, cure_move(exam, directory),
                       "is on a read-only filesystem, as in a container, %s", effect);
    else if (stat(path, &status) != 0 || (rights & X_OK && !S_ISDIR(status.st_mode)))
        report_finding(exam, "cache-blocked", path, cure_move(exam, directory),
                       "is in the way of the user cache, %s", effect);
    else if (status.st_uid == geteuid())
        report_finding(exam, "cache-mode", path,
                       exam_text(exam, "chmod u+rwX %s", quoted(exam, path)),
                       "its mode shuts you out, %s", effect);
    else
        report_finding(exam, "cache-owner", path, cure_move(exam, directory),
                       "belongs to another user (uid %u), %s", status.st_uid, effect);
    return false;
}

static bool check_directory(struct exam *exam, const char *directory)
{
    const char *nearest = nearest_present(exam, directory);
    if (path_is_under(directory, exam->home) && !path_is_under(nearest, exam->home) &&
        can_access(nearest, X_OK) && !can_access(nearest, W_OK)) {
        report_finding(exam, "no-home", exam->home, cure_move(exam, directory),
                       "is your home directory, but it does not exist and you cannot make it, so "
                       "MIOpen throws when it makes its cache there");
        return false;
    }
    if (!check_rights(exam, directory, nearest, W_OK | X_OK))
        return false;
    const char *network = filesystem_network_kind(directory);
    if (network)
        report_finding(exam, "cache-network", directory, cure_move(exam, directory),
                       "is on %s. A user database is in WAL mode, which works on one "
                       "machine only: a second one gets \"locking protocol\" or \"disk "
                       "I/O error\", and leaves it \"malformed\". Stop the jobs, and run "
                       "the cure on each machine",
                       network);
    return !network;
}

static void check_database(struct exam *exam, const char *directory, const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *file = exam_text(exam, "%s%s", path, suffixes[i]);
        if (can_access(file, F_OK) && !check_rights(exam, directory, file, R_OK | W_OK))
            return;
    }
    struct probe probe = probe_rows(exam, path, NULL, NULL);
    if (probe.state == STATE_VALID || probe.state == STATE_EMPTY)
        report_note(exam, "user-database", path, NULL, "a user database with %zu kernel%s",
                    probe.rows, plural(probe.rows));
    else if (!store_report_unread(exam, &probe))
        report_finding(exam, "cache-damaged", path,
                       probe.state == STATE_DAMAGED && probe_open(exam, path).state == STATE_VALID
                           ? cure_rewrite(exam, "--salvage ", path, path)
                           : cure_set_aside(exam, path),
                       "%s, so MIOpen throws. Use from two machines at once does this. Stop the "
                       "jobs before the cure",
                       probe.problem);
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
    if (!check_directory(exam, directory))
        return;
    if (root)
        report_note(exam, "cache-temporary", directory, cure_move(exam, directory),
                    "is temporary: what MIOpen compiles is lost when it is wiped");
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, folder_is_user_database, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (is_wanted(exam, paths.items[i]))
            check_database(exam, directory, paths.items[i]);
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
    if (check_directory(exam, directory))
        check_database(exam, directory, path);
}
