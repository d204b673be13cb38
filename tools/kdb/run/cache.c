#include "kdb/run/cache.h"

#include "base/digest.h"
#include "base/digest_set.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "export/plain.h"

#include <fcntl.h>

static const char *const levels[] = {"gfx*", "[0-9a-f]*", "*"};

struct cache_walker {
    cache_visitor *visit;
    void *context;
    const char *parts[COUNT_OF(levels)];
};

static bool walk_level(struct cache_walker *walker, size_t level, int directory, const char *path,
                       struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!dirlist_read(directory, path, levels[level], &names, err))
        return err->code != ENOMEM;
    bool walked = true, last = level + 1 == COUNT_OF(levels);
    for (size_t i = 0; walked && i < names.count; i++) {
        const char *name = walker->parts[level] = names.items[i];
        AUTO_FREE char *inner = allocated(path_join(path, name), err);
        AUTO_CLOSE int fd =
            last ? -1 : openat(directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat status = {0};
        if (!inner || fd >= 0)
            walked = inner && walk_level(walker, level + 1, fd, inner, err);
        else if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                 S_ISLNK(status.st_mode))
            unlinkat(directory, name, 0); /* The preloaded library would follow it. */
        else if (last && S_ISREG(status.st_mode))
            walked = walker->visit(walker->context,
                                   &(struct cache_file){directory, inner, walker->parts[0],
                                                        walker->parts[1], name,
                                                        !(status.st_mode & S_IWUSR)},
                                   err);
    }
    return walked;
}

bool cache_walk(const char *files, cache_visitor *visit, void *context, struct error *err)
{
    AUTO_FREE char *top = allocated(path_join(files, CACHE_DIRECTORY), err);
    AUTO_CLOSE int fd = top ? directory_open(top, false, err) : -1;
    return fd < 0 ? err->code != ENOMEM
                  : walk_level(&(struct cache_walker){visit, context, {0}}, 0, fd, top, err);
}

struct cache_update {
    struct catalog *catalog;
    char *top;
    int fd;
    struct digest_set before, now; /* for each copy, its stamp with the fingerprint of its row */
    struct digest_set paths;       /* digests of those copies' paths */
    bool wrote;
};

static void update_free(struct cache_update *update)
{
    free(update->top);
    cleanup_close(&update->fd);
    digest_set_free(&update->before);
    digest_set_free(&update->now);
    digest_set_free(&update->paths);
}

static bool write_copy(struct cache_update *update, struct kernel *kernel, const char *path,
                       const char *inner, struct error *err)
{
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    if (!kernel_load_fitting(update->catalog, kernel, &loaded, err))
        return false;
    AUTO_TMPFILE(file);
    struct file_rights rights = file_rights_inherited(update->fd);
    struct stat status;
    update->wrote = true;
    if (export_plain_file(&file, update->fd, inner, rights, buffer_span(&loaded.object), err) &&
        ((fstat(file.fd, &status) == 0 && fchmod(file.fd, status.st_mode & CACHE_COPY_MODE) == 0 &&
          tmpfile_commit(&file, path_base(inner))) ||
         fail_errno(err, "cannot write it")))
        return true;
    error_at(err, path);
    return false;
}

static bool update_copy(struct cache_update *update, struct kernel *kernel, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0};
    uint64_t fingerprint;
    buffer_printf(&path, "%s/", update->top);
    if (!kernel_cache_path(update->catalog, kernel, &path, err) ||
        !kernel_fingerprint(update->catalog, kernel, &fingerprint, err))
        return false;
    fingerprint += RUN_FILES_REVISION;
    const char *inner = path.data + strlen(update->top) + 1;
    uint64_t copy = stamp_digest_copy(update->fd, inner);
    if (!digest_set_has(&update->before, fingerprint + copy)) {
        if (!write_copy(update, kernel, path.data, inner, err))
            return false;
        copy = stamp_digest_copy(update->fd, inner);
    }
    digest_set_add(&update->now, fingerprint + copy);
    digest_set_add(&update->paths, digest_of(buffer_span(&path), 0));
    return true;
}

static bool update_arch(struct cache_update *update, const char *arch, struct error *err)
{
    AUTO_KERNELS struct kernels kernels = {0};
    if (!query_kernels(update->catalog, QUERY_MIOPEN, arch, &kernels, err))
        return false;
    kernels_sort_by_store(&kernels);
    AUTO(progress_end) struct progress progress;
    progress_begin(&progress, arch, kernels.list.count);
    for (size_t i = 0; i < kernels.list.count; i++, progress_advance(&progress, 1)) {
        if (update_copy(update, kernels.list.items[i], err))
            continue;
        if (err->code != EIO && err->code != ESTALE && err->code != EBUSY && err->code != ENOEXEC)
            return false;
        log_error(err);
    }
    return true;
}

static bool drop_if_stale(void *context, const struct cache_file *file, struct error *err)
{
    struct cache_update *update = context;
    return !file->is_copy || digest_set_has(&update->paths, digest_of(span_of(file->path), 0)) ||
           unlinkat(file->directory, file->name, 0) == 0 ||
           fail_errno_at(err, file->path, "cannot remove it");
}

bool cache_serve(const struct run_config *config, struct catalog *catalog, bool complete,
                 struct error *err)
{
    AUTO(update_free)
    struct cache_update update = {catalog, path_join(config->files, CACHE_DIRECTORY), .fd = -1};
    AUTO_FREE char *record = allocated(path_join(config->files, "cache.stamps"), err);
    AUTO(vector_free) struct vector archs = {0};
    if (record && allocated(update.top, err))
        update.fd = directory_open(update.top, true, err);
    if (update.fd < 0 || !query_archs(catalog, &archs, err))
        return false;
    /* If this is cut short, nothing is known of any copy. */
    digest_set_load(&update.before, record);
    safe_unlink(record);
    for (size_t i = 0; i < archs.count; i++)
        if (!update_arch(&update, archs.items[i], err))
            return false;
    AUTO_CLOSE int fd = update.wrote ? openat(update.fd, ".", O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 ? !update.wrote : syncfs(fd) == 0)
        digest_set_save(&update.now, record);
    return !complete || cache_walk(config->files, drop_if_stale, &update, err);
}
