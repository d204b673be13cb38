#include "source/libraries.h"

#include "base/directory.h"
#include "base/log.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/resolve.h"
#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>

static void cleanup_directory(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

static bool is_directory(DIR *parent, const struct dirent *entry)
{
    struct stat status;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(parent), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISDIR(status.st_mode);
}

static bool list(const char *path, struct vector *directories, struct vector *files,
                 struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, err);
    if (!real)
        return err->code == EDEADLK; /* the mount point */
    AUTO_CLOSE int fd = safe_open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    AUTO(cleanup_directory) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return fail_errno_at(err, path, "cannot list the directory");
    (void)steal_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            !vector_adopt(is_directory(directory, entry) ? directories : files,
                          path_join(path, entry->d_name), err))
            return false;
    return true;
}

static bool list_below(const char *top, struct vector *files, struct error *err)
{
    AUTO(vector_free_items) struct vector pending = {0};
    if (!list(top, &pending, files, err))
        return false;
    while (pending.count) {
        AUTO_FREE char *path = pending.items[--pending.count];
        if (list(path, &pending, files, err))
            continue;
        if (err->code == ENOMEM)
            return false;
        log_warning("%s", error_message(err).text);
    }
    return true;
}

bool libraries_find(const char *directory, struct vector *paths, struct error *err)
{
    AUTO(vector_free_items) struct vector files = {0};
    bool found = list_below(directory, &files, err);
    vector_sort(&files, vector_text_order);
    struct progress progress;
    progress_begin(&progress, "looking for device code", files.count);
    for (size_t i = 0; found && i < files.count; i++) {
        struct stat status;
        AUTO_FREE char *real = resolve_path(files.items[i], FOR_READING, &status, err);
        if (real && store_has_device_code(real))
            found = vector_adopt(paths, STEAL(files.items[i]), err);
        else
            found = real || err->code != ENOMEM;
        progress_advance(&progress, 1);
    }
    progress_end(&progress);
    return found;
}
