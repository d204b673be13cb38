#include "kdb/cache/database.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/resolve.h"
#include "kdb/cache/inventory.h"
#include "store/sqlite/writer.h"
#include "store/store.h"

#include <fcntl.h>

/* MIOpen throws once it has waited LOCK_WAIT_SECONDS to save. */
#define TURN_TIME SECOND
#define TURN_PAUSE (150 * MILLISECOND) /* longer than SQLite sleeps between its tries */
#define VACUUM_IN_USE_MAX (256 * MIB)
#define LOCK_PAUSE (10 * MILLISECOND)
#define SHM_OPEN_BYTE 128 /* SQLite holds a shared lock on it for each open connection */

struct trimming {
    struct store *store;
    struct digest_set *rows;
    int64_t until;
    size_t deleted, others;
};

uint64_t database_row(int64_t id, uint64_t key_digest)
{
    return DIGEST_OF_VALUE(id, key_digest);
}

static bool is_chosen(const struct trimming *trimming, const struct store_key *key)
{
    return digest_set_has(trimming->rows, database_row(key->id, store_key_digest(key)));
}

static bool count_other(void *context, const struct store_key *key, const struct object_info *info,
                        struct error *err)
{
    (void)info, (void)err;
    ((struct trimming *)context)->others += !is_chosen(context, key);
    return true;
}

static bool delete_row(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct trimming *trimming = context;
    if (!is_chosen(trimming, key))
        return true;
    if (trimming->deleted++ && clock_steady() > trimming->until)
        return refuse(err, ETIME);
    return store_delete(trimming->store, key->name, key->args, err);
}

static bool begin(struct store *store, struct error *err)
{
    return store_begin(store, false, err);
}

static bool patiently(bool (*step)(struct store *store, struct error *err), struct store *store,
                      struct error *err)
{
    for (int64_t deadline = clock_steady() + LOCK_WAIT_SECONDS * SECOND; !step(store, err);)
        if (err->code != EBUSY || clock_steady() > deadline || !interrupt_sleep(LOCK_PAUSE, err))
            return false;
    return true;
}

/* Each scan lies inside a transaction, so no row changes between being seen and being deleted. */
static bool delete_rows(struct trimming *trimming, struct error *err)
{
    for (bool more = !digest_set_is_empty(trimming->rows); more;) {
        if (!patiently(begin, trimming->store, err))
            return false;
        trimming->until = clock_steady() + TURN_TIME;
        more = !store_scan(trimming->store, delete_row, trimming, err);
        if ((more && err->code != ETIME) || !store_commit(trimming->store, err)) {
            store_rollback(trimming->store);
            return false;
        }
        if (more)
            clock_sleep(TURN_PAUSE);
    }
    return true;
}

static bool remove_if_all(struct trimming *trimming, bool *removed, struct error *err)
{
    bool done = patiently(begin, trimming->store, err) &&
                store_scan(trimming->store, count_other, trimming, err) &&
                (trimming->others || (*removed = store_destroy(trimming->store, err)));
    store_rollback(trimming->store);
    return done;
}

static bool shrink(const struct trimming *trimming, bool in_use, struct error *err)
{
    struct store *store = trimming->store;
    store_checkpoint(store);
    if (!trimming->deleted && !inventory_slack(store))
        return true;
    if (in_use &&
        (uint64_t)store_stamp(store)->size - store_free_bytes(store) > VACUUM_IN_USE_MAX) {
        log_warning("%s: too large to copy while a job may be saving, so it keeps its size until "
                    "kdb prune finds it idle",
                    store_path(store));
        return true;
    }
    if (!patiently(store_vacuum, store, err)) {
        error_remedy(err, "the kernels are dropped, but giving their space back takes room for two "
                          "copies of the rest, beside it and in TMPDIR");
        return false;
    }
    store_checkpoint(store);
    return true;
}

/*
 * A killed job leaves a -shm file behind, and so does a reader that closes last. This process must
 * have no connection yet, whose locks the close would drop.
 */
static bool is_in_use(const char *path)
{
    AUTO_CLOSE int fd =
        safe_open(sidecar_of(path, "-shm").path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    struct flock lock = {.l_type = F_WRLCK, .l_start = SHM_OPEN_BYTE, .l_len = 1};
    if (fd < 0)
        return errno != ENOENT;
    return filesystem_network_kind(path) || fcntl(fd, F_GETLK, &lock) != 0 ||
           lock.l_type != F_UNLCK;
}

static bool trim(const char *path, struct digest_set *rows, bool may_remove, struct error *err)
{
    bool in_use = is_in_use(path), removed = false;
    AUTO(cleanup_store) struct store *store = store_open(path, STORE_WRITABLE, err);
    struct trimming trimming = {store, .rows = rows};
    if (!store || (may_remove && !in_use && !remove_if_all(&trimming, &removed, err)))
        return false;
    return removed || (delete_rows(&trimming, err) && shrink(&trimming, in_use, err));
}

bool database_trim(const char *path, struct digest_set *rows, bool may_remove, struct error *err)
{
    struct stat file, above;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &file, err);
    AUTO_FREE char *parent = real ? allocated(path_directory(real), err) : NULL;
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, err) : -1;
    if (directory < 0 || fstat(directory, &above) != 0)
        return directory >= 0 && fail_on_path(err, parent);
    bool trimmed = trim(real, rows, may_remove, err);
    AUTO_ACTING(acting);
    if (act_as_owner_of(&acting, directory)) {
        utimensat(directory, path_base(real), (struct timespec[]){file.st_atim, file.st_mtim},
                  AT_SYMLINK_NOFOLLOW);
        utimensat(directory, ".", (struct timespec[]){above.st_atim, above.st_mtim}, 0);
    }
    return trimmed;
}
