/*
 * One round of publishing: the kernels that this node alone has become a pack in the shared
 * directory. It runs in a process of its own (run_shared.c), since any step may hang.
 */
#include "kdb/run/run.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/live.h"
#include "export/pack.h"
#include "kdb/commands/compact.h"
#include "source/folder.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/random.h>

#define PACK_ROWS_MAX 2000 /* so that a round that is cut short keeps most of its work */
#define QUICK_LEVEL 6      /* SIGKILL may be seconds away, and `kdb compact` compresses again */
#define ATTEMPTS 4

/* Whether no store but the user's has the row's key. Nothing refreshes the catalog meanwhile. */
static bool is_ours_alone(const struct plan *plan, const struct row *row)
{
    for (; row; row = row->next) {
        const char *store = row_store_path(row);
        if (!row->private_key &&
            !(path_is_under(store, plan->userdb) && folder_is_user_database(store)))
            return false;
    }
    return true;
}

static bool choose_rows(const struct plan *plan, const struct live_rows *list,
                        const struct withdrawals *withdrawn, struct vector *rows, struct error *err)
{
    for (size_t i = 0; i < list->rows.count; i++) {
        struct row *row = list->rows.items[i];
        if (!is_ours_alone(plan, row))
            continue;
        AUTO_BUFFER struct buffer path = {0};
        entry_path(row->entry, &path);
        if (!buffer_ok(&path, err) ||
            (!withdrawals_have(withdrawn, path.data) && !vector_add(rows, row, err)))
            return false;
    }
    return true;
}

/* Makes the identity's directory, and says what a pack there gets. `top` describes DIR. */
static bool prepare_directory(const struct plan *plan, struct stat *top,
                              struct newfile_rights *rights, struct error *err)
{
    if (stat(plan->shared, top) != 0)
        return fail_errno(err, "%s", plan->shared);
    bool inherits = top->st_mode & S_ISGID;
    mode_t mode = S_IRWXU | (top->st_mode & (S_ISGID | S_ISVTX | S_IRWXG | S_IROTH | S_IXOTH));
    /* The right to write is for DIR's group, and must not pass to another. */
    if (!inherits && geteuid() != 0 && getegid() != top->st_gid && !group_member(top->st_gid))
        mode &= ~(mode_t)S_IWGRP;
    *rights = (struct newfile_rights){.mode = mode & 0664, .has_group = true, .group = top->st_gid};
    mode_t mask = umask(0);
    bool right_group = inherits || getegid() == top->st_gid;
    int made = mkdir(plan->packs, right_group ? mode : mode & ~(mode_t)S_IWGRP);
    umask(mask);
    if (made != 0)
        return errno == EEXIST || fail_errno_at(err, plan->packs, "cannot make the directory");
    AUTO_CLOSE int fd = open(plan->packs, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(err, "%s", plan->packs);
    if (fchown(fd, geteuid() == 0 ? top->st_uid : (uid_t)-1, top->st_gid) != 0 &&
        fchown(fd, (uid_t)-1, top->st_gid) != 0 && status.st_gid != top->st_gid)
        mode &= ~(mode_t)S_IWGRP;
    if ((status.st_mode & ALLPERMS) != mode && fchmod(fd, mode) != 0 && errno != EPERM)
        return fail_errno_at(err, plan->packs, "cannot set its mode");
    return path_sync_directory(plan->shared, err);
}

/* The time comes first: packs rank by name, so a later copy of a key never displaces the first. */
static char *name_pack(const struct plan *plan, struct error *err)
{
    char host[HOST_NAME_MAX + 1] = "", date[32] = "";
    gethostname(host, sizeof host - 1);
    for (char *at = host; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '-' ? *at : '_';
    struct tm parts;
    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", &parts);
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0) {
        error_set_errno(err, plan->packs, "cannot name a pack");
        return NULL;
    }
    return allocated(text_format("%s/%s-%s-%016" PRIx64 ".kdbz", plan->packs, date, host, random),
                     err);
}

static bool write_pack(const struct plan *plan, struct catalog *catalog, const struct vector *rows,
                       struct round *round, struct error *err)
{
    struct packing packing = {.level = QUICK_LEVEL, .salvage = true};
    struct packing_result result;
    struct stat top;
    AUTO_FREE char *path = name_pack(plan, err);
    if (!path || !prepare_directory(plan, &top, &packing.rights, err))
        return false;
    /* With no count of damage, ENODATA is the filesystem's. */
    if (!packing_write(catalog, rows, path, &packing, &result, err))
        return err->code == ENODATA && result.damaged > 0;
    round->published += result.kernels;
    /* Readers watch the directory's times, which not every distributed filesystem moves. */
    utimensat(AT_FDCWD, plan->packs, NULL, 0);
    return geteuid() != 0 || top.st_uid == 0 || lchown(path, top.st_uid, (gid_t)-1) == 0 ||
           errno == EPERM || errno == EINVAL || errno == ENOENT || fail_errno(err, "%s", path);
}

static bool publish_arch(const struct plan *plan, struct catalog *catalog, const struct arch *arch,
                         const struct withdrawals *withdrawn, struct round *round,
                         struct error *err)
{
    AUTO(live_rows_free) struct live_rows list = {0};
    AUTO(vector_free) struct vector rows = {0};
    if (!live_rows_list(catalog, arch, &list, err) ||
        !choose_rows(plan, &list, withdrawn, &rows, err))
        return false;
    for (size_t at = 0; at < rows.count; at += PACK_ROWS_MAX) {
        size_t left = rows.count - at;
        struct vector some = {rows.items + at, left < PACK_ROWS_MAX ? left : PACK_ROWS_MAX, 0};
        if (!write_pack(plan, catalog, &some, round, err))
            return false;
    }
    return true;
}

/* The user databases may have come and gone since `plan->source` was made. */
static struct catalog *open_everything(const struct plan *plan, struct error *err)
{
    AUTO(vector_free_items) struct vector paths = {0};
    AUTO_BUFFER struct buffer source = {0};
    if (!userdb_list(plan, &paths, err))
        return NULL;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO(cleanup_store) struct store *store = userdb_read(paths.items[i], err);
        if (store && userdb_is_loose(plan, paths.items[i]))
            plan_add_source(&source, paths.items[i]);
    }
    plan_add_system(plan, &source);
    plan_add_shared(plan, &source);
    struct catalog_config config = {
        .source = source.data, .userdb = plan->userdb, .read_only = true};
    return buffer_ok(&source, err) ? catalog_open(&config, err) : NULL;
}

static bool publish_all(const struct plan *plan, struct round *round, struct error *err)
{
    AUTO(cleanup_catalog) struct catalog *catalog = open_everything(plan, err);
    AUTO(withdrawals_free) struct withdrawals withdrawn = {0};
    AUTO(vector_free) struct vector archs = {0};
    if (!catalog)
        return false;
    /* After the packs: a kernel is listed as withdrawn before it leaves them. */
    if (!withdrawals_read(&withdrawn, plan->packs, err) || !live_archs(catalog, &archs, err))
        return false;
    for (size_t i = 0; i < archs.count; i++)
        if (!publish_arch(plan, catalog, archs.items[i], &withdrawn, round, err))
            return false;
    return true;
}

/* `record` is the census of the last round that succeeded on this node. */
static bool has_work(const struct plan *plan, const struct round *round, const char *record)
{
    struct stat status;
    if (round->rest && stat(record, &status) == 0 &&
        llabs(clock_wall() - clock_from_timespec(status.st_mtim)) < round->rest)
        return false;
    AUTO(digest_set_free) struct digest_set settled = {0};
    if (!round->thorough)
        digest_set_load(&settled, record);
    return census_count_new(plan, &settled) > 0;
}

bool publish_round(const struct plan *plan, struct round *round, struct error *err)
{
    if (round->imports) {
        AUTO_CLOSE int lock = userdb_lock(plan);
        import_files(plan);
    }
    AUTO_FREE char *record = allocated(
        text_format("%s/published-%016" PRIx64, plan->state, digest_of(span_of(plan->packs), 0)),
        err);
    AUTO_FREE char *turn = record ? allocated(text_format("%s.lock", record), err) : NULL;
    if (!turn || !has_work(plan, round, record))
        return turn != NULL;
    /* Not userdb_lock: a publisher that hangs with that would keep jobs from starting or ending. */
    AUTO_CLOSE int lock = open(turn, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
    if (lock >= 0)
        flock(lock, LOCK_EX);
    if (!has_work(plan, round, record))
        return true;
    AUTO(digest_set_free) struct digest_set census = {0};
    census_take(plan, &census);
    /* MIOpen may write a database while a snapshot of it is read. */
    for (int attempt = 1; !publish_all(plan, round, err); attempt++)
        if (attempt == ATTEMPTS || (err->code != ESTALE && err->code != EBUSY))
            return false;
    digest_set_save(&census, record);
    return true;
}
