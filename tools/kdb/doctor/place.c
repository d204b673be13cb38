#include "kdb/doctor/place.h"

#include "base/filesystem.h"
#include "base/owner.h"
#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "source/folder.h"
#include "tuning/name.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#define ROOM ((size_t)128 * 1024) /* for a new database with its -wal and -shm */

enum fault {
    FAULT_NONE,
    FAULT_NO_HOME,
    FAULT_READ_ONLY,
    FAULT_BLOCKED,
    FAULT_MODE,
    FAULT_OWNER,
    FAULT_FULL,
    FAULT_NETWORK,
    FAULT_SHARED,
    FAULTS
};

struct trouble {
    enum fault fault;
    const char *path;
};

static const struct {
    const char *variable, *name, *what, *effect;
    bool (*is_own_file)(const char *name);
    const char *kinds[FAULTS];
} roles[] = {
    [ROLE_CACHE] = {"MIOPEN_CUSTOM_CACHE_DIR",
                    "cache",
                    "user cache",
                    "so MIOpen cannot save a kernel, and throws",
                    folder_is_user_database,
                    {NULL, "no-home", "cache-read-only", "cache-blocked", "cache-mode",
                     "cache-owner", "cache-full", "cache-network", "cache-shared"}},
    [ROLE_TUNING] =
        {"MIOPEN_USER_DB_PATH",
         "tuning",
         "tuning directory",
         "so MIOpen cannot save what it has searched: it fails, or searches in every run",
         tuning_name_is_users,
         {NULL, "no-home", "tuning-read-only", "tuning-blocked", "tuning-mode", "tuning-owner",
          "tuning-full", "tuning-network", "tuning-shared"}},
};

/* A file with no name shows a quota too, and leaves the directory as it was. */
static bool is_full(const char *directory)
{
    AUTO_CLOSE int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool fits = fd >= 0 && fallocate(fd, 0, 0, ROOM) == 0;
    if (fits || errno == ENOSPC || errno == EDQUOT)
        return !fits;
    struct statvfs volume;
    return statvfs(directory, &volume) == 0 && volume.f_blocks &&
           volume.f_bavail * volume.f_frsize < ROOM;
}

static struct trouble diagnose_rights(const char *path, int rights)
{
    struct statvfs volume;
    struct stat status;
    if (can_access(path, rights))
        return (struct trouble){FAULT_NONE, path};
    if (statvfs(path, &volume) == 0 && (volume.f_flag & ST_RDONLY))
        return (struct trouble){FAULT_READ_ONLY, path};
    if (stat(path, &status) != 0 || (rights & X_OK && !S_ISDIR(status.st_mode)))
        return (struct trouble){FAULT_BLOCKED, path};
    return (struct trouble){status.st_uid == geteuid() ? FAULT_MODE : FAULT_OWNER, path};
}

static struct trouble diagnose(struct exam *exam, enum role role, const char *directory)
{
    const struct model *model = &exam->model;
    const char *nearest = nearest_present(exam, directory);
    if (path_is_under(directory, exam->home) && !path_is_under(nearest, exam->home) &&
        can_access(nearest, X_OK) && !can_access(nearest, W_OK))
        return (struct trouble){FAULT_NO_HOME, exam->home};
    struct stat status;
    if (stat(nearest, &status) == 0 && !S_ISDIR(status.st_mode))
        return (struct trouble){FAULT_BLOCKED, nearest};
    struct trouble trouble = diagnose_rights(nearest, W_OK | X_OK);
    if (trouble.fault)
        return trouble;
    if (filesystem_network_kind(directory))
        return (struct trouble){FAULT_NETWORK, directory};
    bool diverted = role == ROLE_CACHE ? model->cache_is_diverted : model->tuning_is_diverted;
    if (diverted && path_is_under(directory, model->temporary) &&
        has_mode_bit(model->temporary, S_IWOTH))
        return (struct trouble){FAULT_SHARED, directory};
    return (struct trouble){is_full(nearest) ? FAULT_FULL : FAULT_NONE, nearest};
}

/* The first of these that is local and ours to write. The last has to do in any case. */
static const char *new_place(struct exam *exam, enum role role, const char *old)
{
    const char *name = exam_text(exam, "miopen-%s-%u", roles[role].name, geteuid());
    const char *parents[] = {exam->home, "/var/tmp", exam->temporary, "/dev/shm"};
    const char *place = NULL;
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        place = exam_own(exam, path_join(parents[i], name));
        if (strcmp(parents[i], "/") != 0 && can_access(parents[i], W_OK | X_OK) &&
            !filesystem_network_kind(place) && !path_is_under(old, place) &&
            (!is_present(place) || is_mine(place)) && !is_full(parents[i]))
            break;
    }
    return place;
}

/* Takes along each file that can be read, with its log, unless the new place has its own. */
static const char *copy_files(struct exam *exam, enum role role, const char *from, const char *to)
{
    const char *cure = "";
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, from, roles[role].is_own_file, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i], *log = exam_text(exam, "%s-wal", path);
        /* Anyone can leave code for the GPU in /tmp. */
        if (can_access(path, R_OK) && !is_present(exam_text(exam, "%s/%s", to, path_base(path))) &&
            (is_mine(path) || !has_mode_bit(from, S_ISVTX)))
            cure = exam_text(exam, "%s && cp --no-preserve=mode %s%s %s", cure, quoted(exam, path),
                             can_access(log, R_OK) ? exam_text(exam, " %s", quoted(exam, log)) : "",
                             quoted(exam, to));
    }
    return cure;
}

const char *place_move(struct exam *exam, enum role role, const char *directory)
{
    const struct model *model = &exam->model;
    const char *place = new_place(exam, role, directory), *word = quoted(exam, place);
    const char *cure = exam_text(exam, "mkdir -p -m 700 %s", word);
    enum model_answer adds = role == ROLE_CACHE && model->version ? model->adds_version : ANSWER_NO;
    if (adds != ANSWER_YES)
        cure = exam_text(exam, "%s%s", cure, copy_files(exam, role, directory, place));
    if (adds != ANSWER_NO) {
        const char *inner = exam_own(exam, path_join(place, model->version));
        cure = exam_text(exam, "%s && mkdir -p %s%s", cure, quoted(exam, inner),
                         copy_files(exam, role, directory, inner));
    }
    return exam_text(exam, "%s && export %s=%s", cure, roles[role].variable, word);
}

static const char *describe(struct exam *exam, enum role role, struct trouble trouble)
{
    const char *effect = roles[role].effect;
    struct stat status = {0};
    switch (trouble.fault) {
    case FAULT_NO_HOME:
        return "is your home directory, but it does not exist and you cannot make it, so MIOpen "
               "throws when it makes its cache there";
    case FAULT_READ_ONLY:
        return exam_text(exam, "is on a read-only filesystem, as in a container, %s", effect);
    case FAULT_BLOCKED:
        return exam_text(exam, "is in the way of the %s, %s", roles[role].what, effect);
    case FAULT_MODE:
        return exam_text(exam, "its mode shuts you out, %s", effect);
    case FAULT_FULL:
        return exam_text(exam, "has no room: its disk is full, or your quota used up, %s", effect);
    case FAULT_SHARED:
        return exam_text(
            exam,
            "is the %s, since your home is on a network. Every user of this machine has "
            "the same one, where the first one's files fail the others' jobs, and it "
            "is lost when it is wiped",
            roles[role].what);
    case FAULT_NETWORK:
        return exam_text(exam, "is on %s. %s. Stop the jobs, and run the cure on each machine",
                         filesystem_network_kind(trouble.path),
                         role == ROLE_CACHE
                             ? "A user database is in WAL mode, which works on one machine only: a "
                               "second one gets \"locking protocol\" or \"disk I/O error\", and "
                               "leaves it \"malformed\""
                             : "MIOpen's lock on its find and tuning files holds on one machine "
                               "only, so two lose each other's records, or abort");
    default:
        stat(trouble.path, &status);
        return exam_text(exam, "belongs to another user (uid %u), %s", status.st_uid, effect);
    }
}

/* A home that fails one directory fails the other too, and that is one problem with one cure. */
static bool report(struct exam *exam, enum role role, const char *directory, struct trouble trouble)
{
    if (!trouble.fault)
        return true;
    const struct model *model = &exam->model;
    const char *cure = trouble.fault == FAULT_MODE ? cure_mode(exam, trouble.path)
                                                   : place_move(exam, role, directory);
    if (role == ROLE_CACHE && trouble.fault != FAULT_MODE && exam->examines_machine &&
        diagnose(exam, ROLE_TUNING, model->tuning).fault == trouble.fault) {
        cure = exam_text(exam, "%s && %s", cure, place_move(exam, ROLE_TUNING, model->tuning));
        exam->moves_tuning = true;
    }
    bool suits_run = trouble.fault == FAULT_NETWORK || trouble.fault == FAULT_SHARED;
    if (role == ROLE_CACHE || !exam->moves_tuning)
        report_finding(exam, roles[role].kinds[trouble.fault], trouble.path, cure, "%s%s",
                       describe(exam, role, trouble),
                       suits_run
                           ? ". Or start each job as `kdb run --shared DIR -- COMMAND`, which "
                             "keeps all on the node and shares it safely"
                           : "");
    return false;
}

bool place_examine(struct exam *exam, enum role role, const char *directory)
{
    return report(exam, role, directory, diagnose(exam, role, directory));
}

bool place_examine_file(struct exam *exam, enum role role, const char *directory, const char *file)
{
    if (!can_access(file, F_OK))
        return true;
    struct trouble trouble = diagnose_rights(file, R_OK | W_OK);
    /* After each write to a text file MIOpen sets its mode, and aborts if it may not. */
    if (!trouble.fault && role == ROLE_TUNING && path_has_extension(file, ".txt") &&
        !is_mine(file) && !owner_is_root())
        trouble.fault = FAULT_OWNER;
    return report(exam, role, directory, trouble);
}
