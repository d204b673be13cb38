#include "kdb/run/import.h"

#include "base/bounds.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/path.h"
#include "base/stem.h"
#include "catalog/edit.h"
#include "kdb/run/cache.h"
#include "kdb/run/userdb.h"
#include "miopen/target.h"
#include "object/object.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

struct import {
    const struct run_config *config;
    struct catalog *catalog; /* opened for the first new file */
    int lock;                /* keeps other ranks from importing the same files */
    bool postponed;
    struct import_result result;
};

/* The key that a new file's path and attribute give. */
static bool read_key(const struct cache_file *file, int fd, struct buffer *name,
                     struct buffer *args, struct error *err)
{
    char *room = buffer_reserve(args, XATTR_SIZE_MAX);
    ssize_t size = room ? fgetxattr(fd, "user.kdb.args", room, XATTR_SIZE_MAX) : -1;
    struct md5 md5;
    struct stem stem;
    if (size < 0 || !target_is_arch(span_of(file->arch)) || !md5_parse(span_of(file->md5), &md5) ||
        !stem_from_cache_name(file->name, &stem, err) || stem_is_cut(span_of(stem.text)))
        return false;
    buffer_resize(args, (size_t)size);
    return md5_equal(md5, md5_of_args(file->arch, buffer_span(args))) &&
           stem_to_name(span_of(stem.text), name);
}

static bool open_catalog(struct import *import, struct error *err)
{
    const struct run_config *config = import->config;
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    AUTO_FREE char *lock = allocated(path_join(config->state, "import.lock"), err);
    if (lock && userdb_lock(config, lock, &import->lock, err) &&
        source_spec_add(&source, SOURCE_PATH, config->databases, err))
        import->catalog = catalog_open(
            &(struct catalog_config){.spec = &source, .userdb = config->databases}, err);
    return import->catalog != NULL;
}

static bool store(struct import *import, const struct cache_file *file, int fd,
                  struct new_kernel *kernel, struct error *err)
{
    struct stat status;
    if (!import->catalog && !open_catalog(import, err))
        return false;
    if (fstat(fd, &status) != 0 || !buffer_read_at(&kernel->object, fd, 0, (size_t)status.st_size))
        return fail_on_path(err, file->path);
    /* The rank that had the lock before us may have stored it. */
    if (!(status.st_mode & S_IWUSR))
        return true;
    /* A power cut can leave half a file, which MIOpen must not get. */
    if (object_shape(buffer_span(&kernel->object)) == OBJECT_CUT)
        return unlinkat(file->directory, file->name, 0) == 0 || errno == ENOENT ||
               fail_on_path(err, file->path);
    if (!catalog_put(import->catalog, kernel, err))
        return false;
    import->result.stored++;
    /* A rank that is updating the cache does not know this row, and would delete a copy of it. */
    AUTO_CLOSE int lock = -1;
    userdb_lock(import->config, NULL, &lock, err);
    return fchmod(fd, CACHE_COPY_MODE) == 0 || fail_on_path(err, file->path);
}

static bool import_file(void *context, const struct cache_file *file, struct error *err)
{
    struct import *import = context;
    if (file->is_copy)
        return true;
    AUTO_CLOSE int fd =
        openat(file->directory, file->name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    AUTO_BUFFER struct buffer name = {0}, args = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT || fail_on_path(err, file->path);
    /* A hard link may be to a file that root alone can read. */
    if ((uint64_t)status.st_size > OBJECT_MAX || (geteuid() == 0 && status.st_nlink > 1) ||
        !read_key(file, fd, &name, &args, err)) {
        import->result.keyless++;
        return true;
    }
    AUTO(new_kernel_free)
    struct new_kernel kernel = {
        .arch = file->arch, .name = buffer_span(&name), .args = buffer_span(&args)};
    if (import->postponed || store(import, file, fd, &kernel, err))
        return true;
    import->postponed = err->code == EINTR;
    return import->postponed;
}

static bool always(void *context)
{
    (void)context;
    return true;
}

struct import_result import_files(const struct run_config *config, bool waits)
{
    struct error err = {0};
    struct import import = {.config = config, .lock = -1};
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int state = directory_open(config->state, false, &err);
    bool imported = state < 0 || dirlist_read(state, config->state, FILES_PREFIX "*", &names, &err);
    if (!waits)
        interrupt_watch(always, NULL);
    for (size_t i = 0; imported && i < names.count; i++) {
        AUTO_FREE char *files = allocated(path_join(config->state, names.items[i]), &err);
        imported = files && cache_walk(files, import_file, &import, &err);
    }
    catalog_close(import.catalog);
    cleanup_close(&import.lock);
    if (!waits)
        interrupt_watch(NULL, NULL);
    if (!imported || (waits && import.postponed))
        log_warning("%s; new kernels stay in %s, and the next run tries again",
                    imported ? "interrupted" : error_message(&err).text, config->state);
    return import.result;
}
