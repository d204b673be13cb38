#include "kdb/doctor/ranks.h"

#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/report.h"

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
        if (entry->fts_info == FTS_D && entry->fts_level > DEPTH_MAX)
            fts_set(walk, entry, FTS_SKIP);
        if (entry->fts_info == FTS_F && entry->fts_statp->st_uid == geteuid() &&
            path_has_extension(entry->fts_path, ".ukdb") && ranks_root(exam, entry->fts_path) &&
            strcmp(exam_parent(exam, entry->fts_path), exam->model.cache) != 0)
            exam_add(exam, paths, entry->fts_path, strlen(entry->fts_path) + 1);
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

static bool has_new_key(const struct digest_set *own, struct digest_set *known)
{
    for (size_t at = 0; at < own->values.size; at += sizeof(uint64_t)) {
        uint64_t key;
        memcpy(&key, own->values.data + at, sizeof key);
        if (!digest_set_has(known, key))
            return true;
    }
    return false;
}

/* Only the directory's name tells. */
static bool is_this_version(struct exam *exam, const char *path)
{
    return exam->model.version &&
           strcmp(path_base(exam_parent(exam, path)), exam->model.version) == 0;
}

bool ranks_examine(struct exam *exam, const struct vector *ranks, const struct target *target,
                   const char *place, struct digest_set *keys)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    size_t unknown = 0;
    bool has_bad_row = false;
    const char *first_unknown = NULL;
    for (size_t i = 0; i < ranks->count; i++) {
        const char *path = ranks->items[i];
        AUTO(digest_set_free) struct digest_set own = {0};
        if (!is_database_for(path, target) ||
            probe_rows(exam, path, NULL, &own).state != STATE_VALID || !has_new_key(&own, keys))
            continue;
        if (is_this_version(exam, path)) {
            exam->out_of_memory |= !source_spec_add(&source, SOURCE_PATH, path, &ignored);
            has_bad_row = has_bad_row || probe_user_rows(exam, path).throwing;
        } else if (unknown++ == 0) {
            first_unknown = path;
        }
    }
    if (unknown)
        report_note(
            exam, "rank-caches-unknown", first_unknown, NULL,
            "%zu user database%s in a temporary directory will be lost when it is wiped, and "
            "nothing shows that this MIOpen made %s. To keep what a job compiles, start it as "
            "`kdb run --shared DIR -- COMMAND`",
            unknown, plural(unknown), unknown == 1 ? "it" : "them");
    size_t count = source.count;
    if (count == 0)
        return false;
    if (is_present(place))
        exam->out_of_memory |= !source_spec_add(&source, SOURCE_PATH, place, &ignored);
    report_finding(
        exam, "rank-caches", exam_text(exam, "%s", source.parts[0].path),
        cure_install(exam, maker_merge(exam, has_bad_row ? "--salvage " : "", &source), place),
        "%zu user database%s in a temporary directory hold%s kernels for %s "
        "that the system store lacks. Once that is wiped, the next job "
        "compiles them all again; `kdb run --shared DIR` keeps them for every node",
        count, plural(count), count == 1 ? "s" : "", target->arch);
    return true;
}
