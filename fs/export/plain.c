#include "export/plain.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

static bool descend(int *directory, struct span part, struct error *err)
{
    AUTO_FREE char *name = allocated(strndup(part.data, part.size), err);
    if (!name)
        return false;
    AUTO_CLOSE int parent = steal_fd(directory);
    if (mkdirat(parent, name, 0777) != 0 && errno != EEXIST)
        return fail_errno(err, "cannot make '%s'", name);
    *directory = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*directory < 0 && (errno == ENOTDIR || errno == ELOOP))
        return fail(err, ENOTDIR, "'%s' is a link or a file, where a directory must be", name);
    return *directory >= 0 || fail_errno(err, "cannot enter '%s'", name);
}

bool export_plain_file(struct tmpfile *file, int top, const char *path, struct file_rights rights,
                       struct span bytes, struct error *err)
{
    AUTO_CLOSE int directory = fcntl(top, F_DUPFD_CLOEXEC, 0);
    for (struct span rest = span_of(path); rest.data;) {
        struct span part = span_split(&rest, '/');
        if (!part.size || span_is(part, ".") || span_is(part, ".."))
            return fail(err, EINVAL, "the path would lead out of the directory");
        if (rest.data && !descend(&directory, part, err))
            return false;
    }
    return (tmpfile_open(file, directory, ".", rights) || fail_errno(err, "cannot make it")) &&
           (io_write(file->fd, bytes) || fail_errno(err, "cannot write it"));
}

struct tree_export {
    struct exporter *exporter;
    const char *directory;
    int top;
    size_t bare;    /* files that lack an attribute */
    int bare_cause; /* an errno value */
};

/* Many filesystems keep no attributes, or only short ones. The bytes are still worth having. */
static void set_attributes(struct tree_export *tree, int fd, const struct export_item *item,
                           const struct store_key *key)
{
    const struct md5_text md5 = md5_format(item->loaded.blob.info.md5);
    const struct span values[ATTRIBUTES] = {
        [ATTRIBUTE_NAME] = key->name,
        [ATTRIBUTE_ARGS] = key->args,
        [ATTRIBUTE_MD5] = span_of(md5.text),
        [ATTRIBUTE_STORE] = span_of(kernel_origin(item->kernel).path),
        [ATTRIBUTE_CODEC] = span_of(codec_name(item->loaded.blob.codec)),
        [ATTRIBUTE_STATE] = span_of(row_state_name(kernel_state(item->kernel))),
    };
    bool whole = true;
    for (enum attribute i = 0; i < ATTRIBUTES; i++) {
        if (values[i].data && values[i].size <= XATTR_SIZE_MAX &&
            fsetxattr(fd, attribute_name(i), values[i].data, values[i].size, 0) != 0) {
            whole = false;
            tree->bare_cause = errno;
        }
    }
    tree->bare += !whole;
}

static bool write_file(struct tree_export *tree, const struct export_item *item,
                       const struct store_key *key, const char *path, struct error *err)
{
    struct catalog *catalog = tree->exporter->catalog;
    AUTO_TMPFILE(file);
    struct stat status;
    if (!export_plain_file(&file, tree->top, path, (struct file_rights){0},
                           buffer_span(&item->loaded.object), err))
        return false;
    if (fstatat(file.directory, path_base(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        query_has_store(catalog, &status))
        return fail(err, EEXIST, "it is a store in SOURCE" REMEDY "extract into another directory");
    set_attributes(tree, file.fd, item, key);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     clock_to_timespec(kernel_mtime(catalog, item->kernel))};
    futimens(file.fd, times);
    return tmpfile_commit(&file, path_base(path)) ||
           fail_errno(err, file.fd < 0 ? "cannot put it in place" : "cannot name it");
}

static bool add(void *context, const struct export_item *item, const struct store_key *key,
                struct error *err)
{
    struct tree_export *tree = context;
    AUTO_BUFFER struct buffer path = {0};
    kernel_path(item->kernel, &path);
    if (!buffer_ok(&path, err))
        return false;
    if (write_file(tree, item, key, path.data, err))
        return true;
    error_prefix(err, "%s/%s", tree->directory, path.data);
    /* Only a fault of this one name lets the rest go on. */
    if (err->code != EINVAL && err->code != ENAMETOOLONG && err->code != EILSEQ)
        return false;
    export_leave_out(tree->exporter, error_message(err).text, "");
    return true;
}

bool export_tree(struct exporter *exporter, const struct vector *kernels, const char *directory,
                 struct error *err)
{
    static const struct export_format format = {sizeof(struct export_item), NULL, add, false};
    if (access(directory, F_OK) != 0 && !directory_make(directory, err))
        return false;
    AUTO_CLOSE int top = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail_on_path(err, directory);
    struct tree_export tree = {.exporter = exporter, .directory = directory, .top = top};
    bool done = export_each(exporter, kernels, &format, &tree, err);
    progress_erase(&exporter->progress);
    if (tree.bare)
        log_warning("%s: its filesystem refused user.kdb.* attributes on %zu of the files (%s); "
                    "'kdb ls --json' gives their keys",
                    directory, tree.bare, strerror(tree.bare_cause));
    return done;
}
