/* Where a run keeps the user's kernels. */
#include "kdb/run/run.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "source/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define STATE_DIRECTORY ".run"

/* Under sudo, HOME may be someone else's; and a HOME that is missing is not ours to make. */
static bool is_own_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           (geteuid() != 0 || status.st_uid == 0);
}

static char *usual_root(void)
{
    const char *given = places_variable("XDG_CACHE_HOME");
    if (given && given[0] == '/')
        return path_join(given, "kdbfs");
    AUTO_FREE char *home = places_home();
    return home && strcmp(home, "/") != 0 && is_own_directory(home)
               ? path_join(home, ".cache/kdbfs")
               : NULL;
}

static char *make_below(const char *root, const char *kind, const char *name, struct error *err)
{
    AUTO_FREE char *path = allocated(text_format("%s/%s/%s", root, kind, name), err);
    if (!path || !path_make_directories(path, err))
        return NULL;
    if (access(path, W_OK | X_OK) == 0)
        return STEAL(path);
    error_set_errno(err, NULL, "%s", path);
    return NULL;
}

/* Anyone can make names in /var/tmp, and whoever can write a cache runs code on the GPU. */
static bool claim(const char *path, struct error *err)
{
    struct stat status;
    if ((mkdir(path, 0700) != 0 && errno != EEXIST) || lstat(path, &status) != 0)
        return fail_errno(err, "%s", path);
    return (S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
            !(status.st_mode & (S_IWGRP | S_IWOTH))) ||
           fail_at(err, EPERM, path, "not a directory that you alone can write");
}

static char *make_local(const char *kind, const char *name, struct error *err)
{
    AUTO_FREE char *root = usual_root();
    char *path = root && !path_is_networked(root) ? make_below(root, kind, name, err) : NULL;
    if (path)
        return path;
    AUTO_FREE char *spare = allocated(text_format("/var/tmp/kdbfs-%u", (unsigned)geteuid()), err);
    path = spare && claim(spare, err) ? make_below(spare, kind, name, err) : NULL;
    if (!path)
        error_remedy(err, "give --userdb a directory on local disk");
    return path;
}

static char *make_given(const char *given, struct error *err)
{
    AUTO_FREE char *path = path_absolute(given);
    struct stat status;
    if (path &&
        (folder_is_user_database(path) || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))))
        return fail_null_at(
            err, ENOTDIR, given,
            "--userdb takes the directory in which MIOpen makes its databases, not a file");
    if (path && !path_make_directories(path, err))
        return NULL;
    if (path && access(path, W_OK | X_OK) == 0)
        return STEAL(path);
    error_set_errno(err, given, "cannot keep kernels there");
    return NULL;
}

bool userdb_prepare(struct plan *plan, const char *given, struct error *err)
{
    plan->userdb = given ? make_given(given, err)
                         : make_local("user", plan->identity ? plan->identity : "unknown", err);
    if (!plan->userdb)
        return false;
    if (path_is_networked(plan->userdb)) {
        AUTO_FREE char *name = text_format("%016" PRIx64, digest_of(span_of(plan->userdb), 0));
        plan->state = allocated(name, err) ? make_local("run", name, err) : NULL;
        return plan->state != NULL;
    }
    plan->state = allocated(path_join(plan->userdb, STATE_DIRECTORY), err);
    return plan->state && path_make_directories(plan->state, err);
}

int userdb_lock(const struct plan *plan)
{
    /* The command may have cleared the cache. */
    struct error ignored;
    path_make_directories(plan->state, &ignored);
    int fd = open(plan->state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd;
}

static bool add_databases(struct folder *folder, struct vector *paths, struct error *err)
{
    if (!allocated(folder->path, err) || !folder_refresh(folder, err))
        return false;
    for (size_t i = 0; i < folder->stores.count; i++) {
        const char *name = folder->stores.items[i];
        if (folder_is_user_database(name) &&
            !vector_adopt(paths, path_join(folder->path, name), err))
            return false;
    }
    return true;
}

bool userdb_list(const struct plan *plan, struct vector *paths, struct error *err)
{
    AUTO(folder_free) struct folder top = {.path = strdup(plan->userdb), .links = LINKS_ALL};
    if (!add_databases(&top, paths, err))
        return false;
    for (size_t i = 0; i < top.versions.count; i++) {
        AUTO(folder_free)
        struct folder version = {.path = path_join(top.path, top.versions.items[i]),
                                 .links = LINKS_TRUSTED};
        if (!add_databases(&version, paths, err) && err->code == ENOMEM)
            return false;
    }
    return true;
}

bool userdb_is_loose(const struct plan *plan, const char *path)
{
    return path_is_under(path, plan->userdb) && path_base(path) == path + strlen(plan->userdb) + 1;
}

struct store *userdb_read(const char *path, struct error *err)
{
    AUTO_FREE char *directory = allocated(path_directory(path), err);
    AUTO_FREE char *parent = directory ? realpath(directory, NULL) : NULL;
    if (!parent) {
        error_set_errno(err, NULL, "%s", path);
        return NULL;
    }
    struct stat status;
    AUTO_FREE char *real = resolve_name(parent, path_base(path), LINKS_TRUSTED, &status, err);
    return real ? store_open(real, STORE_SHARED, err) : NULL;
}
