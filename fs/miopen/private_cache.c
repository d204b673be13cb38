#include "miopen/private_cache.h"

#include "base/cleanup.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "miopen/places.h"

#include <fcntl.h>
#include <stdio.h>

/* `path`, or its nearest ancestor that exists; "" for the root directory. */
static char *nearest_of(const char *path)
{
    char *nearest = strdup(path);
    while (nearest && access(nearest, F_OK) != 0 && strrchr(nearest, '/'))
        *strrchr(nearest, '/') = '\0';
    return nearest;
}

/* Under sudo, HOME may still be the user's, where root must neither leave files nor trust them. */
static bool is_foreign_to_root(const char *path)
{
    struct stat status;
    AUTO_FREE char *nearest = nearest_of(path);
    return geteuid() == 0 && (!nearest || (stat(nearest, &status) == 0 && status.st_uid != 0));
}

/* Where anyone can make names, a link of that name may be anyone's. */
static bool is_private(int parent, const char *name)
{
    struct stat above, status;
    return fstat(parent, &above) == 0 &&
           fstatat(parent, name, &status, above.st_mode & S_IWOTH ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool can_make(const char *path)
{
    AUTO_FREE char *nearest = nearest_of(path);
    return nearest && access(nearest[0] ? nearest : "/", W_OK | X_OK) == 0;
}

struct wish {
    bool local, make;
};

static char *claim(const char *parent, const char *name, struct wish wish, struct error *err)
{
    struct stat status;
    AUTO_FREE char *path = allocated(path_join(parent, name), err);
    AUTO_FREE char *real = path ? resolve_path(path, FOR_WRITING, &status, err) : NULL;
    if (!real)
        return NULL;
    bool wanted = !is_foreign_to_root(real) && !(wish.local && filesystem_network_kind(real));
    if (wanted && !wish.make && status.st_mode == 0 && can_make(real))
        return STEAL(path);
    AUTO_CLOSE int directory = wanted ? directory_open(parent, wish.make, err) : -1;
    if (wanted && directory < 0)
        return NULL;
    if (wanted && wish.make && mkdirat(directory, name, 0700) != 0 && errno != EEXIST) {
        (void)fail_on_path(err, path);
        return NULL;
    }
    if (wanted && is_private(directory, name) && access(real, W_OK | X_OK) == 0)
        return STEAL(path);
    return fail_null_at(err, EPERM, path, "not a directory that you alone can write");
}

/* /var/tmp outlasts a boot. The others are for a container with a read-only root. */
static const char *find_temporary(void)
{
    const char *const places[] = {"/var/tmp", places_variable("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && places[i][0] == '/' && access(places[i], W_OK | X_OK) == 0)
            return places[i];
    return places[0];
}

static char *choose(struct wish wish, struct error *err)
{
    const char *given = places_variable("XDG_CACHE_HOME");
    given = given && given[0] == '/' ? given : NULL;
    char *found = given ? claim(given, "kdbfs", wish, err) : NULL;
    AUTO_FREE char *home = found || (given && wish.local) ? NULL : places_home();
    /* A HOME that is missing is not ours to make. */
    bool has_home = home && strcmp(home, "/") != 0 && access(home, F_OK) == 0;
    AUTO_FREE char *usual = has_home ? path_join(home, ".cache") : NULL;
    if (usual)
        found = claim(usual, "kdbfs", wish, err);
    char name[32];
    snprintf(name, sizeof name, "kdbfs-%u", (unsigned)geteuid());
    wish.local = false;
    return found ? found : claim(find_temporary(), name, wish, err);
}

char *private_cache_directory(bool local, struct error *err)
{
    return choose((struct wish){.local = local, .make = true}, err);
}

char *private_cache_userdb(const char *identity)
{
    struct error ignored;
    AUTO_FREE char *root = choose((struct wish){.local = true}, &ignored);
    return root ? text_format("%s/user/%s", root, identity ? identity : "unknown") : NULL;
}

bool private_cache_holds(const char *userdb)
{
    struct error ignored;
    AUTO_FREE char *users = path_directory(userdb);
    AUTO_FREE char *root = users ? path_directory(users) : NULL;
    AUTO_FREE char *parent = root ? path_directory(root) : NULL;
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &ignored) : -1;
    return directory >= 0 && is_private(directory, path_base(root));
}
