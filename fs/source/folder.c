#include "source/folder.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "base/span.h"
#include "base/stamp.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <strings.h>

bool folder_is_user_database(const char *name)
{
    return path_has_extension(name, ".ukdb");
}

bool folder_is_system_store(const char *name)
{
    static const char *const extensions[] = {".kdb",     ".kdbz",   ".kdb.bz2",
                                             ".kdb.zst", ".kdb.gz", ".kdb.xz"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(name, extensions[i]))
            return true;
    return false;
}

bool folder_is_store(const char *name)
{
    static const char rocfft[] = "rocfft_kernel_cache";
    return folder_is_system_store(name) || folder_is_user_database(name) ||
           (strncasecmp(name, rocfft, sizeof rocfft - 1) == 0 && path_has_extension(name, ".db"));
}

bool folder_is_published(const char *name)
{
    return fnmatch("0-" PATTERN_HEX64 "-*[-+]" PATTERN_HEX64 ".*", name, 0) == 0 ||
           fnmatch("[0-9]???????T?????[0-9]Z-*[-+]" PATTERN_HEX64 ".*", name, 0) == 0;
}

bool folder_is_folded_pack(const char *name)
{
    return strchr(name, '+') || span_starts(span_of(name), "0-");
}

bool folder_is_version(const char *name)
{
    size_t major = strspn(name, "0123456789");
    return major > 0 && name[major] == '.' && isdigit((unsigned char)name[major + 1]);
}

int folder_order(const void *a, const void *b)
{
    int kind = folder_is_user_database(b) - folder_is_user_database(a);
    return kind ? kind : strcmp(a, b);
}

static void forget(struct folder *folder)
{
    vector_free_items(&folder->stores);
    vector_free_items(&folder->versions);
    free(STEAL(folder->real));
    folder->has_system_store = false;
}

void folder_free(struct folder *folder)
{
    forget(folder);
    free(folder->path);
    *folder = (struct folder){0};
}

static bool add_name(struct folder *folder, const struct dirent *entry, struct error *err)
{
    const char *name = entry->d_name;
    if (entry->d_type != DT_DIR && folder_is_store(name)) {
        folder->has_system_store |= !folder_is_user_database(name);
        return vector_adopt(&folder->stores, strdup(name), err);
    }
    bool counts =
        folder->only_version ? strcmp(name, folder->only_version) == 0 : folder_is_version(name);
    return entry->d_type == DT_REG || !counts || vector_adopt(&folder->versions, strdup(name), err);
}

static bool read_names(struct folder *folder, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(folder->real, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    AUTO_FREE struct dirent **entries = NULL;
    int count = fd < 0 ? -1 : scandirat(fd, ".", &entries, NULL, NULL);
    int failure = count < 0 ? errno : 0;
    for (int i = 0; i < count; i++) {
        failure = failure || !add_name(folder, entries[i], err) ? ENOMEM : 0;
        free(entries[i]);
    }
    vector_sort(&folder->stores, folder_order);
    vector_sort(&folder->versions, folder_order);
    if (failure == 0 || failure == ENOENT)
        return true;
    errno = failure;
    error_set_errno(err, folder->path, "cannot list the directory");
    if (failure == EACCES)
        error_remedy(err, "get read permission on it, or name its stores one by one");
    return false;
}

static bool read_stable_names(struct folder *folder, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(folder->real, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    struct stat status;
    if (fd < 0)
        return errno == ENOENT || fail_errno_at(err, folder->path, "cannot list the directory");
    return dirlist_read_stable(fd, folder->path, PACK_PATTERN, DIRLIST_TRIES, &folder->stores,
                               &status, err) ||
           err->code == EAGAIN;
}

static bool is_unchanged(const struct folder *folder, const struct stat *now)
{
    const struct stat *then = &folder->status;
    return folder->settled && stat_same_file(now, then) &&
           clock_from_timespec(now->st_mtim) == clock_from_timespec(then->st_mtim) &&
           clock_from_timespec(now->st_ctim) == clock_from_timespec(then->st_ctim);
}

static bool is_recent(struct timespec time)
{
    int64_t now = clock_wall(), then = clock_from_timespec(time);
    return then > now - TIMESTAMP_TICK && then < now + TIMESTAMP_TICK;
}

bool folder_refresh(struct folder *folder, struct error *err)
{
    /* A link on the way can be pointed elsewhere with no change to the directory. */
    bool direct = folder->real && strcmp(folder->real, folder->path) == 0;
    struct stat status;
    if (direct && lstat(folder->real, &status) == 0 && is_unchanged(folder, &status))
        return true;
    if (folder->absent && lstat(folder->path, &status) != 0 && errno == ENOENT)
        return true;

    AUTO_FREE char *real = resolve_path(folder->path, folder->purpose, &status, err);
    folder->absent = real && status.st_mode == 0 && strcmp(real, folder->path) == 0;
    if (!real && !resolve_refused(err))
        return false;
    if (!real || !S_ISDIR(status.st_mode)) {
        folder->generation += folder->real != NULL;
        forget(folder);
        return real != NULL;
    }
    if (folder->real && strcmp(real, folder->real) == 0 && is_unchanged(folder, &status))
        return true;

    struct folder fresh = {
        .path = folder->path,
        .purpose = folder->purpose,
        .only_version = folder->only_version,
        .is_volatile = folder->is_volatile,
        .real = STEAL(real),
        .status = status,
        .settled = !is_recent(status.st_mtim) && !is_recent(status.st_ctim),
        .generation = folder->generation + 1,
    };
    if (!(folder->is_volatile ? read_stable_names : read_names)(&fresh, err)) {
        forget(&fresh);
        return false;
    }
    forget(folder);
    *folder = fresh;
    return true;
}

char *folder_resolve(const struct folder *folder, const char *name, struct stat *status,
                     struct error *err)
{
    /* If a user's link led root here, it limits what root may do with each file too. */
    if (geteuid() != 0 || strcmp(folder->path, folder->real) == 0)
        return resolve_name(folder->real, name, folder->purpose, status, err);
    AUTO_FREE char *path = allocated(path_join(folder->path, name), err);
    return path ? resolve_path(path, folder->purpose, status, err) : NULL;
}
