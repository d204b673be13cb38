#include "source/private_cache.h"

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/path.h"
#include "base/resolve.h"
#include "miopen/places.h"

#include <fcntl.h>
#include <stdio.h>

/* Under sudo, HOME may still be the user's, where root must neither leave files nor trust them. */
static bool is_foreign_to_root(const char *path)
{
    struct stat status;
    AUTO_FREE char *nearest = strdup(path);
    while (nearest && stat(nearest, &status) != 0 && strrchr(nearest, '/'))
        *strrchr(nearest, '/') = '\0';
    return geteuid() == 0 && (!nearest || (stat(nearest, &status) == 0 && status.st_uid != 0));
}

static char *claim(const char *parent, const char *name, bool local, struct error *err)
{
    struct stat above, status;
    AUTO_FREE char *path = allocated(path_join(parent, name), err);
    AUTO_FREE char *real = path ? resolve_path(path, FOR_WRITING, &status, err) : NULL;
    if (!real)
        return NULL;
    bool wanted = !is_foreign_to_root(real) && !(local && filesystem_network_kind(real));
    AUTO_CLOSE int directory = wanted ? directory_open(parent, true, err) : -1;
    if (wanted && directory < 0)
        return NULL;
    if (wanted && mkdirat(directory, name, 0700) != 0 && errno != EEXIST) {
        (void)fail_on_path(err, path);
        return NULL;
    }
    /* Where anyone can make names, a link of that name may be anyone's. */
    if (wanted && fstat(directory, &above) == 0 &&
        fstatat(directory, name, &status, above.st_mode & S_IWOTH ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
        S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(real, W_OK | X_OK) == 0)
        return STEAL(path);
    return fail_null_at(err, EPERM, path, "not a directory that you alone can write");
}

char *private_cache_directory(bool local, struct error *err)
{
    const char *given = places_variable("XDG_CACHE_HOME");
    given = given && given[0] == '/' ? given : NULL;
    char *found = given ? claim(given, "kdbfs", local, err) : NULL;
    AUTO_FREE char *home = found || (given && local) ? NULL : places_home();
    /* A HOME that is missing is not ours to make. */
    bool has_home = home && strcmp(home, "/") != 0 && access(home, F_OK) == 0;
    AUTO_FREE char *usual = has_home ? path_join(home, ".cache") : NULL;
    if (usual)
        found = claim(usual, "kdbfs", local, err);
    char name[32];
    snprintf(name, sizeof name, "kdbfs-%u", (unsigned)geteuid());
    return found ? found : claim("/var/tmp", name, false, err);
}
