/* Without FUSE, for embedded builds: `.miopen/cache` as real files, kept from run to run. */
#include "kdb/run/run.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/text.h"
#include "catalog/content.h"
#include "catalog/live.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>

struct sync {
    struct catalog *catalog;
    char *top;
    struct digest_set before, now; /* fingerprints of the rows that have their copy */
    struct digest_set paths;       /* digests of those copies' paths */
    bool wrote;
};

static void sync_free(struct sync *sync)
{
    free(sync->top);
    digest_set_free(&sync->before);
    digest_set_free(&sync->now);
    digest_set_free(&sync->paths);
}

bool cache_walk(const char *prefix, const char *pattern, cache_visitor *visit, void *context,
                struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    for (; *prefix; prefix++)
        buffer_printf(&text, "%s%c", strchr("*?[\\", *prefix) ? "\\" : "", *prefix);
    buffer_printf(&text, "%s/" CACHE_DIRECTORY "/gfx*/[0-9a-f]*/*", pattern);
    if (!buffer_ok(&text, err))
        return false;
    AUTO(globfree) glob_t matches = {0};
    if (glob(text.data, GLOB_PERIOD | GLOB_NOSORT, NULL, &matches) == GLOB_NOSPACE)
        return fail_memory(err);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        struct stat status;
        if (lstat(matches.gl_pathv[i], &status) == 0 && S_ISREG(status.st_mode) &&
            !visit(context, matches.gl_pathv[i], !(status.st_mode & S_IWUSR), err))
            return false;
    }
    return true;
}

static bool write_all(int fd, struct span bytes)
{
    while (bytes.size) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0)
            return false;
        bytes = span_skip(bytes, (size_t)written);
    }
    return true;
}

/* Other runs may be reading, so the file is renamed into place. */
static bool write_copy(const struct sync *sync, const char *path, struct span bytes,
                       struct error *err)
{
    AUTO_FREE char *directory = allocated(path_directory(path), err);
    AUTO_FREE char *partial = allocated(path_join(sync->top, "../partial"), err);
    if (!directory || !partial)
        return false;
    mkdir(directory, 0777);
    unlink(partial);
    AUTO_CLOSE int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, CACHE_COPY_MODE);
    return (fd >= 0 && write_all(fd, bytes) && rename(partial, path) == 0) ||
           fail_errno_at(err, path, "cannot write it");
}

static bool copy_row(struct sync *sync, struct row *row, const char *directory, struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    uint64_t fingerprint;
    if (!live_name(sync->catalog, row, &name, err) ||
        !live_fingerprint(sync->catalog, row, &fingerprint, err))
        return false;
    AUTO_FREE char *path =
        allocated(text_format("%s/%s/%s", directory, md5_format(row->entry->args->md5).text,
                              stem_to_cache_name(stem_of(buffer_span(&name)).text).text),
                  err);
    if (!path)
        return false;
    if (!digest_set_has(&sync->before, fingerprint) || access(path, F_OK) != 0) {
        struct content *content = row_load(sync->catalog, row, err);
        bool written = content && write_copy(sync, path, content_bytes(content), err);
        content_release(sync->catalog, content, true);
        if (!written)
            return false;
        sync->wrote = true;
    }
    digest_set_add(&sync->now, fingerprint);
    digest_set_add(&sync->paths, digest_of(span_of(path), 0));
    return true;
}

static bool copy_arch(struct sync *sync, const struct arch *arch, struct error *err)
{
    AUTO(live_rows_free) struct live_rows list = {0};
    AUTO_FREE char *directory = allocated(path_join(sync->top, arch->name), err);
    if (!directory || !path_make_directories(directory, err) ||
        !live_rows_list(sync->catalog, arch, &list, err))
        return false;
    AUTO(progress_end) struct progress progress;
    progress_begin(&progress, arch->name, list.rows.count);
    for (size_t i = 0; i < list.rows.count; i++, progress_advance(&progress, 1)) {
        if (copy_row(sync, list.rows.items[i], directory, err))
            continue;
        if (err->code != EIO && err->code != ESTALE)
            return false;
        log_error(err);
    }
    return true;
}

static bool drop_if_stale(void *context, const char *path, bool is_copy, struct error *err)
{
    struct sync *sync = context;
    return !is_copy || digest_set_has(&sync->paths, digest_of(span_of(path), 0)) ||
           unlink(path) == 0 || fail_errno_at(err, path, "cannot remove it");
}

bool cache_serve(const struct plan *plan, struct catalog *catalog, struct error *err)
{
    AUTO(sync_free) struct sync sync = {catalog, .top = path_join(plan->files, CACHE_DIRECTORY)};
    AUTO_FREE char *record = allocated(path_join(plan->files, "cache.marks"), err);
    AUTO(vector_free) struct vector archs = {0};
    if (!record || !allocated(sync.top, err) || !path_make_directories(sync.top, err) ||
        !live_archs(catalog, &archs, err))
        return false;
    /* If this is cut short, nothing is known of any copy. */
    digest_set_load(&sync.before, record);
    unlink(record);
    for (size_t i = 0; i < archs.count; i++)
        if (!copy_arch(&sync, archs.items[i], err))
            return false;
    AUTO_CLOSE int fd = sync.wrote ? open(sync.top, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0 ? !sync.wrote : syncfs(fd) == 0)
        digest_set_save(&sync.now, record);
    return cache_walk(plan->files, "", drop_if_stale, &sync, err);
}
