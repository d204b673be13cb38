/* Whether MIOpen can keep what it compiles: the user cache's place, rights and databases. */
#include "kdb/doctor/doctor.h"

#include "base/path.h"
#include "base/text.h"
#include "source/versions.h"

#include <sys/statvfs.h>

static void list_databases(struct exam *exam, const char *directory, struct vector *paths)
{
    list_directory(exam, directory, ".ukdb", paths);
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++)
        if (path_has_extension(paths->items[i], ".ukdb"))
            paths->items[kept++] = paths->items[i];
    paths->count = kept;
}

/* The first of these that is local and ours to write. The last has to do in any case. */
static const char *new_place(struct exam *exam, const char *old)
{
    const char *name = say(exam, "miopen-cache-%u", geteuid());
    const char *parents[] = {exam->home, "/var/tmp", exam->temporary, "/dev/shm"};
    const char *place = NULL;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        place = keep(exam, path_join(parents[i], name));
        if (strcmp(parents[i], "/") != 0 && may(parents[i], W_OK | X_OK) &&
            !path_is_networked(place) && !path_is_under(old, place) &&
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
    const char *cure = say(exam, "mkdir -p -m 700 %s", word);
    AUTO(vector_free) struct vector paths = {0};
    list_databases(exam, directory, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i], *log = say(exam, "%s-wal", path);
        if (may(path, R_OK) && !is_present(say(exam, "%s/%s", place, path_base(path))))
            cure = say(exam, "%s && cp --no-preserve=mode %s%s %s", cure, quoted(exam, path),
                       may(log, R_OK) ? say(exam, " %s", quoted(exam, log)) : "", word);
    }
    return say(exam, "%s && export MIOPEN_CUSTOM_CACHE_DIR=%s", cure, word);
}

/* `path` is what MIOpen needs in order to save into `directory`. */
static bool check_rights(struct exam *exam, const char *directory, const char *path, int rights)
{
    if (may(path, rights))
        return true;
    struct statvfs volume;
    struct stat status = {0};
    const char *effect = "so MIOpen cannot save a kernel, and throws";
    if (statvfs(path, &volume) == 0 && (volume.f_flag & ST_RDONLY))
        report_finding(exam, "cache-read-only", path,
                       say(exam, "is on a read-only filesystem, as in a container, %s", effect),
                       cure_move(exam, directory));
    else if (stat(path, &status) != 0 || (rights & X_OK && !S_ISDIR(status.st_mode)))
        report_finding(exam, "cache-blocked", path,
                       say(exam, "is in the way of the user cache, %s", effect),
                       cure_move(exam, directory));
    else if (status.st_uid == geteuid())
        report_finding(exam, "cache-mode", path, say(exam, "its mode shuts you out, %s", effect),
                       say(exam, "chmod u+rwX %s", quoted(exam, path)));
    else
        report_finding(exam, "cache-owner", path,
                       say(exam, "belongs to another user (uid %u), %s", status.st_uid, effect),
                       cure_move(exam, directory));
    return false;
}

static bool check_directory(struct exam *exam, const char *directory)
{
    const char *nearest = nearest_present(exam, directory);
    if (path_is_under(directory, exam->home) && !path_is_under(nearest, exam->home) &&
        may(nearest, X_OK) && !may(nearest, W_OK)) {
        report_finding(exam, "no-home", exam->home,
                       "is your home directory, but it does not exist and you cannot make it, so "
                       "MIOpen throws when it makes its cache there",
                       cure_move(exam, directory));
        return false;
    }
    if (!check_rights(exam, directory, nearest, W_OK | X_OK))
        return false;
    const char *network = path_network_kind(directory);
    if (network)
        report_finding(exam, "cache-network", directory,
                       say(exam,
                           "is on %s. A user database is in WAL mode, which works on one "
                           "machine only: a second one gets \"locking protocol\" or \"disk "
                           "I/O error\", and leaves it \"malformed\". Stop the jobs, and run "
                           "the cure on each machine",
                           network),
                       cure_move(exam, directory));
    return !network;
}

static void check_database(struct exam *exam, const char *directory, const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *file = say(exam, "%s%s", path, suffixes[i]);
        if (may(file, F_OK) && !check_rights(exam, directory, file, R_OK | W_OK))
            return;
    }
    struct probe probe = probe_rows(exam, path, NULL, NULL);
    if (probe.state == STATE_SOUND || probe.state == STATE_EMPTY)
        report_note(exam, "user-database", path,
                    say(exam, "a user database with %zu kernel%s", probe.rows, plural(probe.rows)),
                    NULL);
    else if (probe.state == STATE_BUSY)
        report_note(exam, "busy", path, "is being written; run kdb doctor again later", NULL);
    else
        report_finding(
            exam, "cache-damaged", path,
            say(exam,
                "%s, so MIOpen throws. Use from two machines at once does this. Stop the "
                "jobs before the cure",
                probe.problem),
            probe.state == STATE_DAMAGED && probe_open(exam, path).state == STATE_SOUND
                ? cure_install(exam, maker_merge(exam, "--salvage ", as_source(exam, path)), path)
                : cure_set_aside(exam, path));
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
    struct error ignored;
    bool moved = false;
    AUTO(versions_free) struct versions versions = {.top = {.path = strdup(directory)}};
    return versions.top.path && versions_refresh(&versions, &moved, &ignored)
               ? keep(exam, strdup(versions_folder(&versions)->path))
               : directory;
}

void user_examine(struct exam *exam, const char *directory, bool chosen)
{
    const char *root = chosen ? ranks_root(exam, directory) : NULL;
    if (!root || strcmp(root, directory) != 0)
        directory = version_directory(exam, directory);
    report_note(exam, "user-cache", directory,
                is_present(directory) ? "the user cache" : "the user cache, not made yet", NULL);
    if (!check_directory(exam, directory))
        return;
    if (root)
        report_note(exam, "cache-temporary", directory,
                    "is temporary: what MIOpen compiles is lost when it is wiped",
                    cure_move(exam, directory));
    AUTO(vector_free) struct vector paths = {0};
    list_databases(exam, directory, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (is_wanted(exam, paths.items[i]))
            check_database(exam, directory, paths.items[i]);
}

void user_examine_file(struct exam *exam, const char *path)
{
    const char *directory = keep(exam, path_directory(path));
    if (check_directory(exam, directory))
        check_database(exam, directory, path);
}
