#include "share/prune.h"

#include "base/dirlist.h"
#include "share/records.h"
#include "share/usage.h"
#include "source/folder.h"
#include "tuning/bundle.h"

#include <fcntl.h>

bool share_prune_pack(const char *directory, const char *name, struct digest_set *unwanted,
                      struct error *err)
{
    AUTO_SHARE_DIR(dir);
    struct stat status;
    if (!share_dir_open(&dir, directory, err))
        return false;
    errno = EPERM;
    if (!share_dir_may_delete(&dir, name, &status))
        return errno == ENOENT || fail_errno_at(err, directory, "cannot replace %s", name);
    void *names[] = {(char *)name};
    return fold_run(&dir, (struct pack_run){{names, 1, 0}, .unwanted = unwanted},
                    &(struct fold_result){0}, err);
}

/* Lowest precedence first, so that no hidden kernel comes to the top in between. */
static bool remove_files(int fd, const char *path, const struct vector *names, struct error *err)
{
    for (size_t i = names->count; i-- > 0;)
        if (folder_is_published(names->items[i]) && unlinkat(fd, names->items[i], 0) != 0 &&
            errno != ENOENT && errno != ESTALE)
            return fail_errno_at(err, path, "cannot delete %s", (const char *)names->items[i]);
    return true;
}

bool share_remove(const char *directory, const struct vector *names, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(vector_free_items) struct vector bundles = {0};
    if (!share_dir_open(&dir, directory, err) || !share_dir_sweep(&dir, err))
        return false;
    AUTO_CLOSE int records =
        openat(dir.fd, SHARE_RECORDS_DIRECTORY, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    /* Records go before the kernels that they lead to. */
    if ((records >= 0 &&
         !dirlist_read(records, directory, "[!.]*" BUNDLE_EXTENSION, &bundles, err)) ||
        !remove_files(records, directory, &bundles, err) ||
        !remove_files(dir.fd, directory, names, err))
        return false;
    unlinkat(dir.fd, SHARE_RECORDS_DIRECTORY, AT_REMOVEDIR);
    usage_remove(dir.fd);
    share_dir_touch(&dir);
    return true;
}
