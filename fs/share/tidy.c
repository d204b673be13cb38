#include "share/tidy.h"

#include "base/dirlist.h"
#include "share/fold.h"
#include "share/publish.h"
#include "source/folder.h"

#include <stdio.h>

#define RUN_MIN 8
#define RUN_MAX 32
#define RUN_BYTES_MAX (64 * MIB) /* since a job's exit may wait for it */

/*
 * The run that ends at `last`. Beyond RUN_MIN it takes no pack that is much larger than the rest
 * together, so a kernel is rewritten only a few times in its life.
 */
static struct vector choose_run(const struct share_dir *dir, const struct vector *names,
                                size_t last)
{
    size_t count = 0, bytes = 0, least = names->count > SHARE_CROWDED ? 2 * RUN_MIN : RUN_MIN;
    for (struct stat status; count <= last && count < RUN_MAX; count++) {
        const char *name = names->items[last - count];
        if (!folder_is_published(name) || !share_dir_may_delete(dir, name, &status))
            break;
        size_t size = (size_t)status.st_size;
        if (size > RUN_BYTES_MAX - bytes || (count >= least && size > 2 * bytes))
            break;
        bytes += size;
    }
    return (struct vector){names->items + last + 1 - count, count, 0};
}

bool share_tidy(struct mirror mirror, const char *own, _Atomic size_t *progress, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    char newest[NAME_MAX + 1];
    snprintf(newest, sizeof newest, "%s", own);
    if (!share_dir_open(&dir, mirror.remote, err))
        return false;
    for (bool first = true;; first = false) {
        AUTO(vector_free_items) struct vector names = {0};
        size_t last;
        if (!dirlist_read(dir.fd, dir.path, PACK_PATTERN, &names, err))
            return false;
        if (!share_dir_elects(&names, newest, &last))
            return true;
        const struct vector run = choose_run(&dir, &names, last);
        struct fold_result result = {0};
        if ((first && !share_dir_sweep(&dir, err)) ||
            (run.count > 1 &&
             !fold_run(&dir, (struct pack_run){run, SHARE_QUICK_LEVEL, NULL, mirror.local}, &result,
                       err)))
            return false;
        if (result.outputs >= result.inputs)
            return true;
        ++*progress;
        snprintf(newest, sizeof newest, "%s", (const char *)run.items[0]);
    }
}
