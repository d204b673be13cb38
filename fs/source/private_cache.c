#include "source/private_cache.h"

#include "base/directory.h"
#include "base/filesystem.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "miopen/places.h"

#include <fcntl.h>

/* Under sudo, HOME may still be the user's, where root must neither leave files nor trust them. */
static bool is_foreign_to_root(const char *path)
{
    struct stat status;
    AUTO_FREE char *nearest = strdup(path);
    while (nearest && stat(nearest, &status) != 0 && strrchr(nearest, '/'))
        *strrchr(nearest, '/') = '\0';
    return geteuid() == 0 && (!nearest || (stat(nearest, &status) == 0 && status.st_uid != 0));
}

static char *claim(const char *parent, const char *name, struct error *err)
{
    struct stat above, status;
    AUTO_FREE char *path = allocated(path_join(parent, name), err);
    AUTO_CLOSE int directory = path ? directory_open(parent, true, err) : -1;
    if (directory < 0)
        return NULL;
    /* Where anyone can make names, a link of that name may be anyone's. */
    if (fstat(directory, &above) != 0 || (mkdirat(directory, name, 0700) != 0 && errno != EEXIST) ||
        fstatat(directory, name, &status, above.st_mode & S_IWOTH ? AT_SYMLINK_NOFOLLOW : 0) != 0) {
        error_set_errno(err, NULL, "%s", path);
        return NULL;
    }
    if (S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
        !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(path, W_OK | X_OK) == 0)
        return STEAL(path);
    return fail_null_at(err, EPERM, path, "not a directory that you alone can write");
}

char *private_cache_directory(bool local, struct error *err)
{
    const char *given = places_variable("XDG_CACHE_HOME");
    given = given && given[0] == '/' ? given : NULL;
    AUTO_FREE char *home = given && local ? NULL : places_home();
    /* A HOME that is missing is not ours to make. */
    bool has_home = home && strcmp(home, "/") != 0 && access(home, F_OK) == 0;
    AUTO_FREE char *usual = has_home ? path_join(home, ".cache") : NULL;
    const char *const parents[] = {given, usual};
    for (size_t i = 0; i < COUNT_OF(parents); i++) {
        struct stat status;
        AUTO_FREE char *path = parents[i] ? path_join(parents[i], "kdbfs") : NULL;
        AUTO_FREE char *real = path ? resolve_path(path, FOR_WRITING, &status, err) : NULL;
        char *found = real && !is_foreign_to_root(real) && !(local && filesystem_network_kind(real))
                          ? claim(parents[i], "kdbfs", err)
                          : NULL;
        if (found)
            return found;
    }
    AUTO_FREE char *name = allocated(text_format("kdbfs-%u", (unsigned)geteuid()), err);
    return name ? claim("/var/tmp", name, err) : NULL;
}
