#include "source/unpack.h"

#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "miopen/places.h"
#include "source/inflate.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

/* A copy is named <digest of the path>-<digest of the stamp>-<the file's name>. */
#define DIGEST_DIGITS 16

void unpack_rename_error(struct error *err, const char *from, const char *to)
{
    if (strcmp(err->path, from) == 0)
        err->path[0] = '\0';
    error_at(err, to);
}

/* Under sudo, HOME may still be the user's, where root must neither leave files nor trust them. */
static bool is_foreign_to_root(const char *path)
{
    struct stat status;
    AUTO_FREE char *nearest = strdup(path);
    while (nearest && stat(nearest, &status) != 0 && strrchr(nearest, '/'))
        *strrchr(nearest, '/') = '\0';
    return geteuid() == 0 && (!nearest || (stat(nearest, &status) == 0 && status.st_uid != 0));
}

/* Makes `parent`/`name`, and returns it resolved if it is this user's alone. */
static char *claim_directory(const char *parent, const char *name)
{
    struct error err;
    struct stat status;
    AUTO_FREE char *real = resolve_path(parent, LINKS_TRUSTED, &status, &err);
    AUTO_FREE char *path = real ? resolve_name(real, name, LINKS_TRUSTED, &status, &err) : NULL;
    if (!path || is_foreign_to_root(real) || !path_make_directories(real, &err))
        return NULL;
    /* In a shared directory, anyone could have made a link of that name. */
    struct stat above;
    AUTO_FREE char *plain = path_join(real, name);
    if (!plain || stat(real, &above) != 0 ||
        ((above.st_mode & S_IWOTH) && strcmp(plain, path) != 0))
        return NULL;
    bool own = (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &status) == 0 &&
               S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
               !(status.st_mode & S_IWOTH) && access(path, W_OK) == 0;
    return own ? STEAL(path) : NULL;
}

static char *cache_directory(struct error *err)
{
    const char *given = places_variable("XDG_CACHE_HOME");
    char *directory = given && given[0] == '/' ? claim_directory(given, "kdbfs") : NULL;
    if (directory)
        return directory;
    AUTO_FREE char *home = places_home();
    AUTO_FREE char *usual = home ? path_join(home, ".cache") : NULL;
    directory = usual ? claim_directory(usual, "kdbfs") : NULL;
    if (directory)
        return directory;
    char name[32];
    snprintf(name, sizeof name, "kdbfs-%u", (unsigned)geteuid());
    directory = claim_directory("/var/tmp", name);
    if (!directory)
        error_set(err, EACCES, NULL,
                  "there is no directory to unpack it into" REMEDY
                  "set XDG_CACHE_HOME to one of your own");
    return directory;
}

static struct md5_text digest_status(const struct stat *status)
{
    const int64_t fields[] = {(int64_t)status->st_ino, status->st_size,
                              status->st_mtim.tv_sec,  status->st_mtim.tv_nsec,
                              status->st_ctim.tv_sec,  status->st_ctim.tv_nsec};
    return md5_format(md5_of((struct span){(const char *)fields, sizeof fields}));
}

static char *copy_path(const char *directory, const char *path, const struct stat *status)
{
    const char *name = path_base(path);
    bool marked = path_has_extension(name, ".bz2") || path_has_extension(name, ".zst");
    struct span stem = {name, strlen(name) - (marked ? strlen(".bz2") : 0)};
    return text_format("%s/%.*s-%.*s-%.*s", directory, DIGEST_DIGITS,
                       md5_format(md5_of(span_of(path))).text, DIGEST_DIGITS,
                       digest_status(status).text, SPAN_BRIEF(stem));
}

/* Removes the other copies of the same path, and what an interrupted unpacking of it left. */
static void remove_others(const char *directory, const char *name)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, name, DIGEST_DIGITS + 1) == 0 &&
            strcmp(entry->d_name, name) != 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

/* A file that has no name until it is whole, or a temporary one where the filesystem needs it. */
struct scratch {
    int fd;
    char *temporary;
};

static void scratch_free(struct scratch *scratch)
{
    cleanup_close(&scratch->fd);
    if (scratch->temporary)
        unlink(scratch->temporary);
    free(scratch->temporary);
}

static bool scratch_open(struct scratch *scratch, const char *directory, const char *copy)
{
    if (access("/proc/self/fd", X_OK) == 0)
        scratch->fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (scratch->fd >= 0)
        return true;
    scratch->temporary = text_format("%s.XXXXXX", copy);
    scratch->fd = scratch->temporary ? mkostemp(scratch->temporary, O_CLOEXEC) : -1;
    return scratch->fd >= 0;
}

static bool scratch_keep(const struct scratch *scratch, const char *copy)
{
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", scratch->fd);
    if (fsync(scratch->fd) != 0)
        return false;
    int result = scratch->temporary ? rename(scratch->temporary, copy)
                                    : linkat(AT_FDCWD, handle, AT_FDCWD, copy, AT_SYMLINK_FOLLOW);
    /* Another process may have finished first. */
    return result == 0 || ((errno == EEXIST || errno == ENOENT) && access(copy, F_OK) == 0);
}

static bool make_copy(struct inflate_job *job, const struct stat *before, const char *copy,
                      struct error *err)
{
    AUTO(scratch_free) struct scratch scratch = {-1, NULL};
    if (!scratch_open(&scratch, job->directory, copy))
        return fail_errno(err, "cannot unpack it into %s", job->directory);
    job->output = scratch.fd;
    if (!inflate_store(job, err))
        return false;
    struct stat after;
    if (fstat(job->input, &after) != 0 ||
        strcmp(digest_status(before).text, digest_status(&after).text) != 0)
        return fail(err, EAGAIN,
                    "it changed while being unpacked" REMEDY "try again when it is complete");
    if (!scratch_keep(&scratch, copy))
        return fail_errno(err, "cannot unpack it into %s", job->directory);
    remove_others(job->directory, path_base(copy));
    return true;
}

/* An unusable copy is not kept. */
static struct store *open_copy(const char *copy, const char *path, struct error *err)
{
    struct store *store = store_open(copy, STORE_FROZEN, err);
    if (store)
        return store;
    if (err->code != ENOMEM && err->code != EMFILE)
        unlink(copy);
    unpack_rename_error(err, copy, path);
    return NULL;
}

struct store *unpack_open(const char *path, struct error *err)
{
    AUTO_CLOSE int input = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    char magic[16];
    ssize_t size =
        input < 0 || fstat(input, &status) != 0 ? -1 : pread(input, magic, sizeof magic, 0);
    if (size < 0) {
        error_set_errno(err, NULL, "%s", path);
        return NULL;
    }
    enum codec codec = codec_detect((struct span){magic, (size_t)size});
    if (codec == CODEC_RAW)
        return NULL;
    AUTO_FREE char *directory = cache_directory(err);
    AUTO_FREE char *copy = directory ? allocated(copy_path(directory, path, &status), err) : NULL;
    if (!copy)
        return NULL;
    struct store *store = access(copy, F_OK) == 0 ? open_copy(copy, path, err) : NULL;
    if (store)
        return store;
    struct inflate_job job = {.codec = codec,
                              .input = input,
                              .input_size = (uint64_t)status.st_size,
                              .name = path_base(path),
                              .directory = directory};
    return make_copy(&job, &status, copy, err) ? open_copy(copy, path, err) : NULL;
}
