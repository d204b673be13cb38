#include "kdb/doctor/probe.h"

#include "base/digest.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/resolve.h"
#include "catalog/query.h"
#include "source/inflate.h"
#include "store/formats/miopen_check.h"

#include <dirent.h>
#include <fcntl.h>

#define MCPU "-mcpu="

bool is_present(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool can_access(const char *path, int rights)
{
    return resolve_permits(AT_FDCWD, path, rights);
}

bool is_mine(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid();
}

bool has_mode_bit(const char *path, mode_t bit)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & bit);
}

const char *nearest_present(struct exam *exam, const char *path)
{
    while (strlen(path) > 1 && !is_present(path))
        path = exam_parent(exam, path);
    return path;
}

void list_directory(struct exam *exam, const char *directory, bool (*wanted)(const char *name),
                    struct vector *paths)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (name[0] != '.' && wanted(name)) {
            const char *path = exam_own(exam, path_join(directory, name));
            exam_add(exam, paths, path, strlen(path) + 1);
        }
        free(entries[i]);
    }
}

/* `otherwise` is the state for a cause that has none of its own. */
static void take_error(struct exam *exam, struct probe *probe, const struct error *err,
                       enum state otherwise)
{
    static const enum state states[] = {
        [CAUSE_UNREADABLE] = STATE_UNREAD,   [CAUSE_EMPTY] = STATE_EMPTY,
        [CAUSE_LFS_POINTER] = STATE_POINTER, [CAUSE_DVC_POINTER] = STATE_POINTER,
        [CAUSE_TUNING] = STATE_TUNING,       [CAUSE_COMPRESSED] = STATE_COMPRESSED,
        [CAUSE_DAMAGED] = STATE_DAMAGED,     [CAUSE_ARCHIVE] = STATE_ARCHIVE,
    };
    exam->out_of_memory |= err->code == ENOMEM;
    probe->cause = err->cause;
    probe->tool =
        err->cause == CAUSE_COMPRESSED || err->cause == CAUSE_ARCHIVE ? err->detail : NULL;
    if (err->code == EACCES)
        probe->state = STATE_FORBIDDEN;
    else if (err->code == ESTALE || err->code == EBUSY)
        probe->state = STATE_BUSY;
    else
        probe->state =
            err->cause < COUNT_OF(states) && states[err->cause] ? states[err->cause] : otherwise;
    probe->problem =
        exam_text(exam, "%s%s", err->reason,
                  probe->state == STATE_UNREAD ? ". The file may be whole: check its disk" : "");
}

static struct store *open_store(struct exam *exam, struct probe *probe)
{
    struct stat status;
    if (stat(probe->path, &status) != 0) {
        probe->state = errno == EACCES ? STATE_FORBIDDEN : STATE_MISSING;
        probe->problem = exam_text(exam, "cannot reach it: %s", strerror(errno));
        return NULL;
    }
    struct error err;
    char *real = resolve_path(probe->path, FOR_READING, &status, &err);
    if (!real) {
        probe->state = STATE_UNREAD;
        probe->problem = exam_text(exam, "%s", error_message(&err).text);
        return NULL;
    }
    probe->real = exam_own(exam, real);
    probe->size = status.st_size;
    probe->wal = S_ISREG(status.st_mode) && journal_is_wal(probe->real);
    struct store *store = store_open(probe->real, STORE_FROZEN, &err);
    if (!store) {
        struct error inside;
        /* Unpacking what holds no store cures nothing. */
        if (err.cause == CAUSE_COMPRESSED && !inflate_probe(probe->real, &inside) &&
            (inside.cause == CAUSE_ARCHIVE || inside.cause == CAUSE_NOT_SQLITE))
            err = inside;
        /* MIOpen says "not a database" only of a file that it can read. */
        err.cause = S_ISREG(status.st_mode) ? err.cause : CAUSE_OTHER;
        take_error(exam, probe, &err, STATE_JUNK);
    } else if (!store_traits(store)->loadable) {
        probe->state = store_is_foreign(store_traits(store)) ? STATE_JUNK : STATE_PACK;
        probe->problem =
            exam_text(exam, "%s, which has no kern_db table", store_traits(store)->description);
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
    bool decodes;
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
        probe->target_id = exam_text(visit->exam, "%.*s", SPAN_BRIEF(last));
    if (visit->arch && !span_equal(gpu, (struct span){visit->arch, strcspn(visit->arch, "_")}) &&
        probe->for_other_gpu++ == 0)
        probe->other_gpu = exam_text(visit->exam, "%.*s", SPAN_BRIEF(gpu));
}

static bool visit_row(void *context, const struct store_key *key, const struct object_info *known,
                      struct error *err)
{
    (void)known;
    struct visit *visit = context;
    progress_advance(&visit->progress, 1);
    visit->probe->private_rows += key_is_private(key->args);
    if (key_is_private(key->args))
        return true;
    visit->probe->from_windows += span_ends(key->name, ".obj");
    visit->probe->rows++;
    count_target(visit, key->args);
    if (visit->keys)
        digest_set_add(visit->keys, digest_of(key->args, digest_of(key->name, 0)));
    /* The keys come from the index. Measuring walks the pages that MIOpen will read. */
    struct object_info info;
    enum verdict verdict = VERDICT_LOADS;
    bool measured = store_measure(visit->store, key, &info, err);
    if (!measured && !(visit->decodes && err->code == EIO && err->cause == CAUSE_OTHER))
        return false;
    visit->probe->unhashed |= measured && !info.hashed;
    if (visit->decodes && !visit->probe->unhashed &&
        !check_as_miopen(visit->store, key->id, &verdict, err))
        return false;
    visit->probe->throwing += verdict == VERDICT_THROWS;
    return true;
}

static struct probe scan(struct visit visit, const char *path)
{
    struct probe probe = {.path = path, .real = path};
    AUTO(cleanup_store) struct store *store = open_store(visit.exam, &probe);
    if (probe.state != STATE_VALID)
        return probe;
    struct error err;
    visit.probe = &probe;
    visit.store = store;
    progress_begin(&visit.progress, path_base(path), store_estimate(store));
    if (!store_scan(store, visit_row, &visit, &err))
        take_error(visit.exam, &probe, &err, STATE_DAMAGED);
    progress_end(&visit.progress);
    return probe;
}

struct probe probe_rows(struct exam *exam, const char *path, const char *arch,
                        struct digest_set *keys)
{
    return scan((struct visit){.exam = exam, .arch = arch, .keys = keys}, path);
}

struct probe probe_user_rows(struct exam *exam, const char *path)
{
    return scan((struct visit){.exam = exam, .decodes = true}, path);
}

bool probe_files(struct files *files, const char *path, enum query_scope scope)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    return source_spec_add(&source, SOURCE_PATH, path, &ignored) &&
           files_open_frozen(files, &source, scope, &ignored);
}
