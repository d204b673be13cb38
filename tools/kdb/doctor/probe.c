/* Finds out what a file is and what its rows hold, without judging it. */
#include "kdb/doctor/doctor.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/text.h"
#include "store/sqlite/journal.h"

#include <dirent.h>
#include <fcntl.h>

#define MCPU "-mcpu="

bool is_present(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool may(const char *path, int rights)
{
    return faccessat(AT_FDCWD, path, rights, AT_EACCESS) == 0;
}

bool is_mine(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

const char *nearest_present(struct exam *exam, const char *path)
{
    while (strlen(path) > 1 && !is_present(path))
        path = keep(exam, path_directory(path));
    return path;
}

void list_directory(struct exam *exam, const char *directory, const char *part,
                    struct vector *paths)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        struct error ignored;
        const char *name = entries[i]->d_name;
        if (name[0] != '.' && strcasestr(name, part)) {
            char *path = path_join(directory, name);
            exam->starved |= !keep(exam, path)[0] || !vector_add(paths, path, &ignored);
        }
        free(entries[i]);
    }
}

static enum state state_of(const struct error *err)
{
    static const enum state states[] = {
        [CAUSE_EMPTY] = STATE_EMPTY,           [CAUSE_LFS_POINTER] = STATE_POINTER,
        [CAUSE_DVC_POINTER] = STATE_POINTER,   [CAUSE_TUNING] = STATE_TUNING,
        [CAUSE_COMPRESSED] = STATE_COMPRESSED, [CAUSE_DAMAGED] = STATE_DAMAGED,
    };
    if (err->code == EACCES)
        return STATE_FORBIDDEN;
    if (err->code == ESTALE || err->code == EBUSY)
        return STATE_BUSY;
    return err->cause < COUNT_OF(states) && states[err->cause] ? states[err->cause] : STATE_JUNK;
}

static void take_error(struct exam *exam, struct probe *probe, const struct error *err)
{
    exam->starved |= err->code == ENOMEM;
    probe->state = state_of(err);
    probe->problem = say(exam, "%s", err->reason);
    if (probe->state == STATE_POINTER)
        probe->tool = err->cause == CAUSE_DVC_POINTER ? "dvc" : "git";
    if (probe->state == STATE_COMPRESSED)
        probe->tool = strstr(probe->problem, "zstd") ? "zstd" : "bzip2";
}

static struct store *open_store(struct exam *exam, struct probe *probe)
{
    struct stat status;
    if (stat(probe->path, &status) != 0) {
        probe->state = errno == EACCES ? STATE_FORBIDDEN : STATE_MISSING;
        probe->problem = say(exam, "cannot reach it: %s", strerror(errno));
        return NULL;
    }
    struct error err;
    probe->real = keep(exam, realpath(probe->path, NULL));
    probe->size = status.st_size;
    probe->wal = S_ISREG(status.st_mode) && journal_is_wal(probe->real);
    struct store *store = store_open(probe->real, STORE_FROZEN, &err);
    if (!store) {
        take_error(exam, probe, &err);
    } else if (store_format(store) == STORE_ROCFFT) {
        probe->state = STATE_JUNK;
        probe->problem = "rocFFT's kernel cache, which has no kern_db table";
    } else if (store_format(store) != STORE_MIOPEN) {
        probe->state = STATE_PACK;
        probe->problem = "a kdbfs pack, which has no kern_db table";
    }
    return store;
}

struct probe probe_open(struct exam *exam, const char *path)
{
    struct probe probe = {.path = path, .real = path};
    store_close(open_store(exam, &probe));
    return probe;
}

struct visit {
    struct exam *exam;
    struct probe *probe;
    struct store *store;
    const char *arch;
    struct digest_set *keys;
    struct progress progress;
};

static void count_target(const struct visit *visit, struct span args)
{
    const char *space = args.size ? memrchr(args.data, ' ', args.size) : NULL;
    struct span last = space ? span_skip(args, (size_t)(space - args.data) + 1) : args;
    if (!span_starts(last, MCPU "gfx"))
        return;
    struct probe *probe = visit->probe;
    struct span features = span_skip(last, strlen(MCPU));
    struct span gpu = span_split(&features, ':');
    if (features.data && probe->with_target_id++ == 0)
        probe->target_id = say(visit->exam, "%.*s", SPAN_BRIEF(last));
    if (visit->arch && !span_equal(gpu, (struct span){visit->arch, strcspn(visit->arch, "_")}) &&
        probe->for_other_gpu++ == 0)
        probe->other_gpu = say(visit->exam, "%.*s", SPAN_BRIEF(gpu));
}

static bool visit_row(void *context, const struct store_key *key, const struct object_info *known,
                      struct error *err)
{
    (void)known;
    struct visit *visit = context;
    progress_advance(&visit->progress, 1);
    if (span_starts(key->args, "kdbfs:"))
        return true;
    visit->probe->rows++;
    count_target(visit, key->args);
    if (visit->keys)
        digest_set_add(visit->keys, digest_of(key->args, digest_of(key->name, 0)));
    /* The keys come from the index. Measuring walks the pages that MIOpen will read. */
    struct object_info info;
    if (!store_measure(visit->store, key, &info, err))
        return false;
    visit->probe->unhashed |= !info.hashed;
    return true;
}

struct probe probe_rows(struct exam *exam, const char *path, const char *arch,
                        struct digest_set *keys)
{
    struct probe probe = {.path = path, .real = path};
    AUTO(cleanup_store) struct store *store = open_store(exam, &probe);
    if (probe.state != STATE_SOUND)
        return probe;
    struct error err;
    struct visit visit = {exam, &probe, store, arch, .keys = keys};
    progress_begin(&visit.progress, path_base(path), store_estimate(store));
    bool sound = store_scan(store, visit_row, &visit, &err);
    progress_end(&visit.progress);
    if (!sound) {
        take_error(exam, &probe, &err);
        probe.state = probe.state == STATE_BUSY ? STATE_BUSY : STATE_DAMAGED;
    }
    return probe;
}
