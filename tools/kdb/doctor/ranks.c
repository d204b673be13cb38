/* The caches that a cluster job's ranks leave in temporary directories, to be wiped unmerged. */
#include "kdb/doctor/doctor.h"

#include "base/path.h"
#include "base/text.h"
#include "kdb/run/run.h"

#include <fts.h>

/* As in /tmp/JOB/RANK/VERSION/. */
#define DEPTH_MAX 3

const char *ranks_root(const struct exam *exam, const char *path)
{
    const char *roots[] = {exam->temporary, "/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        /* A home directory lasts, wherever it is. */
        bool at_home = path_is_under(path, exam->home) && !path_is_under(roots[i], exam->home);
        if (path_is_under(path, roots[i]) && !at_home)
            return roots[i];
    }
    return NULL;
}

/* Follows no link and takes only this user's files: anyone can put a file in /tmp. */
static void search(struct exam *exam, const char *root, struct vector *paths)
{
    char *roots[] = {strdup(root), NULL};
    int options = FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV;
    FTS *walk = roots[0] ? fts_open(roots, options, NULL) : NULL;
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        struct error ignored;
        if (entry->fts_info == FTS_D && entry->fts_level > DEPTH_MAX)
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F || entry->fts_statp->st_uid != geteuid() ||
            !path_has_extension(entry->fts_path, ".ukdb") || !ranks_root(exam, entry->fts_path))
            continue;
        char *path = strdup(entry->fts_path);
        exam->starved |= !keep(exam, path)[0] || !vector_add(paths, path, &ignored);
    }
    if (walk)
        fts_close(walk);
    free(roots[0]);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(a, b);
}

void ranks_list(struct exam *exam, const char *cache, struct vector *paths)
{
    const char *root = ranks_root(exam, cache);
    search(exam, exam->temporary, paths);
    if (root && root != exam->temporary && !path_is_under(exam->temporary, root))
        search(exam, root, paths);
    vector_sort(paths, by_name);
}

/* Whether `own` has a key that `known` lacks. */
static bool has_news(const struct digest_set *own, struct digest_set *known)
{
    for (size_t at = 0; at < own->values.size; at += sizeof(uint64_t)) {
        uint64_t key;
        memcpy(&key, own->values.data + at, sizeof key);
        if (!digest_set_has(known, key))
            return true;
    }
    return false;
}

bool ranks_examine(struct exam *exam, const struct vector *ranks, const struct target *target,
                   const char *place, struct digest_set *keys)
{
    AUTO_BUFFER struct buffer source = {0};
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < ranks->count; i++) {
        struct target named;
        const char *path = ranks->items[i];
        AUTO(digest_set_free) struct digest_set own = {0};
        if (!target_from_file_name(path, &named) || strcmp(named.arch, target->arch) != 0 ||
            (target->cu && named.cu != target->cu) ||
            probe_rows(exam, path, NULL, &own).state != STATE_SOUND || !has_news(&own, keys))
            continue;
        plan_add_source(&source, path);
        first = count++ ? first : path;
    }
    if (count == 0)
        return false;
    if (is_present(place))
        plan_add_source(&source, place);
    exam->starved |= source.failed;
    report_finding(exam, "rank-caches", first,
                   say(exam,
                       "%zu user database%s in a temporary directory hold%s kernels for %s "
                       "that the system store lacks. Once that is wiped, the next job "
                       "compiles them all again; `kdb run --shared DIR` keeps them for every node. "
                       "Merge only caches of one MIOpen version",
                       count, plural(count), count == 1 ? "s" : "", target->arch),
                   cure_install(exam, maker_merge(exam, "", buffer_span(&source).data), place));
    return true;
}
