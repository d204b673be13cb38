#include "source/unpack.h"

#include "base/directory.h"
#include "base/path.h"
#include "base/stream.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "miopen/private_cache.h"
#include "source/inflate.h"

#include <dirent.h>
#include <fcntl.h>

/* A copy is named <digest of the path>-<digest of the stamp>-<the file's name>. */
#define DIGEST_DIGITS 16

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
    struct span stem = {name, stream_compression_of_name(name) ? (size_t)(strrchr(name, '.') - name)
                                                               : strlen(name)};
    return text_format("%s/%.*s-%.*s-%.*s", directory, DIGEST_DIGITS,
                       md5_format(md5_of(span_of(path))).text, DIGEST_DIGITS,
                       digest_status(status).text, SPAN_BRIEF(stem));
}

/* Removes the older copies of the same path. */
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

static bool make_copy(struct inflate_job *job, const struct stat *before, const char *copy,
                      struct error *err)
{
    AUTO_TMPFILE(file);
    if (!tmpfile_open(&file, AT_FDCWD, job->directory, (struct file_rights){.mode = 0600}))
        return fail_errno(err, "cannot unpack it into %s", job->directory);
    job->output = file.fd;
    if (!inflate_store(job, err))
        return false;
    struct stat after;
    if (fstat(job->input, &after) != 0 ||
        strcmp(digest_status(before).text, digest_status(&after).text) != 0)
        return fail(err, EAGAIN,
                    "it changed while being unpacked" REMEDY "try again when it is complete");
    /* Another process may have finished first, and have its copy open. */
    if (access(copy, F_OK) != 0 && (fsync(file.fd) != 0 || !tmpfile_commit(&file, path_base(copy))))
        return fail_errno(err, "cannot unpack it into %s", job->directory);
    remove_others(job->directory, path_base(copy));
    return true;
}

/* An unusable copy is not kept. */
static struct store *open_copy(const char *copy, struct error *err)
{
    struct store *store = store_open(copy, STORE_FROZEN, err);
    if (store)
        return store;
    if (err->code != ENOMEM && err->code != EMFILE)
        unlink(copy);
    return NULL;
}

struct store *unpack_open(const char *path, struct error *err)
{
    AUTO_CLOSE int input = safe_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    struct stat status;
    char magic[16];
    ssize_t size =
        input < 0 || fstat(input, &status) != 0 ? -1 : pread(input, magic, sizeof magic, 0);
    if (size < 0) {
        error_set_errno(err, NULL, "cannot read it");
        return NULL;
    }
    if (!stream_compression((struct span){magic, (size_t)size}))
        return NULL;
    AUTO_FREE char *cache = private_cache_directory(false, err);
    AUTO_FREE char *directory = cache ? realpath(cache, NULL) : NULL;
    if (!directory)
        return fail_null(err, EACCES,
                         "there is no directory to unpack it into" REMEDY
                         "set XDG_CACHE_HOME to one of your own");
    AUTO_FREE char *copy = allocated(copy_path(directory, path, &status), err);
    if (!copy)
        return NULL;
    struct store *store = access(copy, F_OK) == 0 ? open_copy(copy, err) : NULL;
    if (store)
        return store;
    struct inflate_job job = {.input = input,
                              .input_size = (uint64_t)status.st_size,
                              .path = path,
                              .directory = directory};
    return make_copy(&job, &status, copy, err) ? open_copy(copy, err) : NULL;
}
