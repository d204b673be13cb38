/* Takes the kernels that the preloaded library saved as real files into the user database. */
#include "kdb/run/run.h"

#include "base/log.h"
#include "catalog/edit.h"
#include "store/sqlite/writer.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

struct import {
    const struct plan *plan;
    struct catalog *catalog; /* opened for the first new file */
    size_t keyless;
};

/* A new file, and the key that its path and its attribute give. */
struct found {
    struct catalog *catalog;
    char arch[ARCH_SIZE];
    struct md5 md5;
    struct stem stem;
    struct buffer args, bytes;
    struct entry *entry;
};

static void found_free(struct found *found)
{
    buffer_free(&found->args);
    buffer_free(&found->bytes);
    if (found->entry) {
        GUARD(catalog_lock(found->catalog));
        entry_unref(found->catalog, found->entry);
    }
}

static struct span take_last(struct span *path)
{
    const char *slash = memrchr(path->data, '/', path->size);
    size_t head = slash ? (size_t)(slash - path->data) : 0;
    struct span last = span_skip(*path, head + 1);
    path->size = head;
    return last;
}

static bool read_key(const char *path, int fd, struct found *found, struct error *err)
{
    struct span rest = span_of(path);
    struct span name = take_last(&rest);
    struct span digits = take_last(&rest);
    struct span arch = take_last(&rest);
    char *room = buffer_reserve(&found->args, XATTR_SIZE_MAX);
    ssize_t size = room ? fgetxattr(fd, "user.kdb.args", room, XATTR_SIZE_MAX) : -1;
    if (size < 0 || !target_is_arch(arch) || !md5_parse(digits, &found->md5) ||
        !stem_from_cache_name(name.data, &found->stem, err) ||
        stem_is_cut(span_of(found->stem.text)))
        return false;
    buffer_resize(&found->args, (size_t)size);
    memcpy(found->arch, arch.data, arch.size);
    return md5_equal(found->md5, md5_of_args(found->arch, buffer_span(&found->args)));
}

static bool open_catalog(struct import *import, struct error *err)
{
    if (import->catalog)
        return true;
    AUTO_BUFFER struct buffer source = {0};
    plan_add_source(&source, import->plan->userdb);
    struct catalog_config config = {.source = source.data, .userdb = import->plan->userdb};
    import->catalog = buffer_ok(&source, err) ? catalog_open(&config, err) : NULL;
    return import->catalog != NULL;
}

static bool place(struct found *found, struct error *err)
{
    GUARD(catalog_lock(found->catalog));
    struct arch *arch = keys_arch(found->catalog, found->arch, err);
    struct args *args =
        arch ? keys_learn_args(found->catalog, arch, buffer_span(&found->args), found->md5, err)
             : NULL;
    found->entry = args ? entry_make_kernel(found->catalog, found->stem.text, args, err) : NULL;
    return found->entry != NULL;
}

static bool store(struct found *found, struct error *err)
{
    AUTO(blob_free) struct blob blob = {0};
    if (!blob_encode(&found->bytes, &blob, err) || !place(found, err))
        return false;
    AUTO(edit_close) struct edit edit = edit_open(found->catalog);
    if (!edit_begin(&edit, entry_arch(found->entry), false, edit_deadline(), err) ||
        !edit_put(&edit, found->entry, &blob, &(struct key_hint){0}, err) ||
        !edit_commit(&edit, err))
        return false;
    GUARD(catalog_lock(found->catalog));
    edit_apply(&edit);
    return true;
}

static bool import_file(void *context, const char *path, bool is_copy, struct error *err)
{
    struct import *import = context;
    if (is_copy)
        return true;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    AUTO(found_free) struct found found = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(err, "%s", path);
    if ((uint64_t)status.st_size > OBJECT_MAX || !read_key(path, fd, &found, err)) {
        import->keyless++;
        return true;
    }
    if (!buffer_read_at(&found.bytes, fd, 0, (size_t)status.st_size))
        return fail_errno(err, "%s", path);
    /* A power cut can leave half a file, which MIOpen must not get. */
    if (object_shape(buffer_span(&found.bytes)) == OBJECT_CUT)
        return unlink(path) == 0 || fail_errno(err, "%s", path);
    if (!open_catalog(import, err))
        return false;
    found.catalog = import->catalog;
    return store(&found, err) && (fchmod(fd, CACHE_COPY_MODE) == 0 || fail_errno(err, "%s", path));
}

size_t import_files(const struct plan *plan)
{
    struct error err = {0};
    struct import import = {.plan = plan};
    if (!cache_walk(plan->state, "/files-*", import_file, &import, &err))
        log_warning("%s; new kernels stay in %s, and the next run tries again",
                    error_message(&err).text, plan->state);
    catalog_close(import.catalog);
    return import.keyless;
}
