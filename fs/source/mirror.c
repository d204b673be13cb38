#include "source/mirror.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/digest_set.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/filesystem.h"
#include "base/flock.h"
#include "base/io.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/thread.h"
#include "base/tmpfile.h"
#include "source/folder.h"
#include "source/interval.h"
#include "store/key_index.h"
#include "store/store.h"

#include <fcntl.h>

/* Up to here, one read of a pack costs a shared filesystem less than those of its keys' pages. */
#define COPY_MAX (4 * MIB)
#define PACKS_PER_POLL 32 /* so that nodes which publish together do not all read each other's */
#define POLL_TRIES 3
/* SeaweedFS leaves a directory's times alone when a file is copied in. */
#define POLLS_PER_LIST 10
#define COPYING_TIME (60 * SECOND)
#define LOCAL_INTERVAL (250 * MILLISECOND)

/*
 * `.state` has digests: of the boot, since nothing here is synced; of the name of each pack that
 * has its stand-in; and of the directory's times, if nothing was left to do. A copy has its pack's
 * size and time, and a stub has their digest for a tag. The time of `.lock` is that of the last
 * update.
 */
struct update {
    struct mirror mirror;
    _Atomic size_t *progress; /* or NULL */
    bool copies_all, checks_all;
    int local, lock;
    char *state;
    struct digest_set before, now;
    bool settled; /* no pack was left out, or may still be growing */
};

static void update_free(struct update *update)
{
    digest_set_free(&update->before);
    digest_set_free(&update->now);
    free(update->state);
    cleanup_close(&update->local);
    cleanup_close(&update->lock);
}

/* Deletes the stand-ins whose names are not in `kept`. */
static bool sweep(const struct update *update, struct digest_set *kept, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_ACTING(acting);
    if (!dirlist_read(update->local, update->mirror.local, PACK_PATTERN, &names, err))
        return false;
    /* Lowest precedence first, so that no hidden kernel comes to the top in between. */
    for (size_t i = act_as_owner_of(&acting, update->local) ? names.count : 0; i-- > 0;)
        if (!digest_set_has(kept, digest_of(span_of(names.items[i]), 0)))
            unlinkat(update->local, names.items[i], 0);
    return true;
}

static bool begin(struct update *update, struct error *err)
{
    AUTO_FREE char *lock = allocated(path_join(update->mirror.local, ".lock"), err);
    update->state = lock ? allocated(path_join(update->mirror.local, ".state"), err) : NULL;
    update->local = update->state ? directory_open(update->mirror.local, true, err) : -1;
    if (update->local < 0 || !flock_take(update->lock = flock_open(lock), INT64_MAX, err))
        return false;
    digest_set_load(&update->before, update->state);
    uint64_t boot = stamp_of_boot();
    digest_set_add(&update->now, boot);
    if (digest_set_has(&update->before, boot))
        return true;
    digest_set_free(&update->before);
    return sweep(update, &update->before, err);
}

static bool add_key(void *builder, const struct store_key *key, const struct object_info *info,
                    struct error *err)
{
    return key_index_add(builder, 0, key, info, err);
}

/* Its note says what is wrong with the pack, for whoever opens the stub. */
static bool make_stub(const char *path, uint64_t tag, struct key_index *stub, struct error *err)
{
    AUTO(key_index_builder_free) struct key_index_builder builder = {0};
    AUTO(cleanup_store) struct store *store = store_snapshot(path, err);
    bool whole = store &&
                 (store_traits(store)->immutable || fail(err, EINVAL, "a store, but not a pack")) &&
                 store_scan(store, add_key, &builder, err);
    if (!whole && (err->code == ENOENT || err->code == ESTALE || err->code == ENOMEM ||
                   (err->cause == CAUSE_UNREADABLE && err->code != EACCES)))
        return false;
    struct error problem = whole ? (struct error){0} : *err;
    problem.path[0] = '\0';
    return key_index_finish(&builder, tag, whole ? "" : error_message(&problem).text, stub, err);
}

static uint64_t digest_version(const struct stat *status)
{
    /* Not the inode number, which SeaweedFS changes for one and the same file. */
    const int64_t parts[] = {status->st_size, clock_from_timespec(status->st_mtim),
                             status->st_mode};
    return DIGEST_OF_VALUE(parts, 0);
}

static void advance(const struct update *update)
{
    if (update->progress)
        ++*update->progress;
}

static bool fail_to_keep(const struct update *update, struct error *err)
{
    return fail_errno_at(err, update->mirror.local, "cannot keep the shared packs there");
}

/* `part` has the start of the file already. */
static bool copy(const struct update *update, int fd, const char *path, const struct stat *status,
                 struct buffer *part, struct error *err)
{
    size_t size = (size_t)status->st_size;
    AUTO_TMPFILE(file);
    if (!tmpfile_open(&file, update->local, ".", file_rights_inherited(update->local)))
        return fail_to_keep(update, err);
    for (size_t done = 0; part->size; advance(update)) {
        if (!io_write(file.fd, buffer_span(part)))
            return fail_to_keep(update, err);
        done += part->size;
        buffer_resize(part, 0);
        if (done < size && !buffer_read_at(part, fd, done, COPY_MAX))
            return fail_errno_at(err, path, "cannot read it");
    }
    futimens(file.fd, (struct timespec[]){status->st_atim, status->st_mtim});
    return tmpfile_commit(&file, path_base(path)) || fail_to_keep(update, err);
}

/* ENOENT or ESTALE if the pack has gone. */
static bool fetch(struct update *update, const char *name, struct stat *status, struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(update->mirror.remote, name), err);
    AUTO(key_index_free) struct key_index stub = {0};
    AUTO_BUFFER struct buffer start = {0};
    if (!path)
        return false;
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    if ((fd < 0 ? lstat(path, status) : fstat(fd, status)) != 0)
        return fail_on_path(err, path);
    size_t size = (size_t)status->st_size;
    bool copies = fd >= 0 && S_ISREG(status->st_mode) && (update->copies_all || size <= COPY_MAX);
    if (copies && !buffer_read_at(&start, fd, 0, size < COPY_MAX ? size : COPY_MAX))
        return fail_errno_at(err, path, "cannot read it");
    /* Only we make stubs. */
    if (copies && !key_index_probe(buffer_span(&start)))
        return copy(update, fd, path, status, &start, err);
    advance(update);
    return make_stub(path, digest_version(status), &stub, err) &&
           (tmpfile_write(update->local, name, stub.bytes) || fail_to_keep(update, err));
}

/* Whether it stands for kernels that only the shared directory has. */
static bool is_stub(const char *local, const char *name)
{
    AUTO_FREE char *path = path_join(local, name);
    AUTO(key_index_free) struct key_index stub = {0};
    return path && key_index_load(&stub, path) && stub.count;
}

char *mirror_copy_of(const char *local, const char *name)
{
    AUTO_FREE char *path = path_join(local, name);
    return path && access(path, F_OK) == 0 && !is_stub(local, name) ? STEAL(path) : NULL;
}

static bool is_mirrored(struct update *update, const char *name)
{
    return digest_set_has(&update->before, digest_of(span_of(name), 0)) &&
           faccessat(update->local, name, F_OK, 0) == 0 &&
           !(update->copies_all && is_stub(update->mirror.local, name));
}

static bool stands_for(const struct update *update, const char *name, const struct stat *pack)
{
    AUTO_FREE char *path = path_join(update->mirror.local, name);
    AUTO(key_index_free) struct key_index stub = {0};
    struct stat own;
    if (!path || lstat(path, &own) != 0)
        return false;
    if (own.st_size == pack->st_size && stamp_of(&own).mtime == stamp_of(pack).mtime)
        return true;
    return key_index_load(&stub, path) && stub.tag == digest_version(pack);
}

static bool take(struct update *update, int remote, const char *name, size_t *budget,
                 struct error *err)
{
    struct stat status = {0};
    bool known = is_mirrored(update, name), by_hand = !folder_is_published(name);
    if (known && (by_hand || update->checks_all))
        known = fstatat(remote, name, &status, 0) == 0 && stands_for(update, name, &status);
    if (!known && !*budget)
        return fail(err, EAGAIN, "too many packs are new");
    *budget -= !known;
    if (!known && !fetch(update, name, &status, err))
        return false;
    digest_set_add(&update->now, digest_of(span_of(name), 0));
    if (by_hand)
        update->settled &= llabs(clock_wall() - clock_from_timespec(status.st_mtim)) > COPYING_TIME;
    return true;
}

static bool is_overtaken(const struct error *err)
{
    return err->code == ENOENT || err->code == ESTALE || err->code == EAGAIN;
}

/* Goes on past a pack that fails. Folded ones come first: they bring the most. */
static bool take_all(struct update *update, int remote, const struct vector *names, size_t budget,
                     struct error *err)
{
    bool all = true;
    for (int folded = 1; folded >= 0; folded--) {
        for (size_t i = 0; i < names->count; i++) {
            struct error why;
            if (folder_is_folded_pack(names->items[i]) == folded &&
                !take(update, remote, names->items[i], &budget, &why) &&
                (all || is_overtaken(err))) {
                *err = why;
                all = false;
            }
        }
    }
    return all;
}

static uint64_t digest_times(const struct stat *status)
{
    const struct stamp stamp = stamp_of(status);
    const int64_t times[] = {stamp.mtime, stamp.ctime};
    return DIGEST_OF_VALUE(times, 0);
}

/* One listing, and its packs. `status` stays zeroed if the directory is missing. */
static bool take_listing(struct update *update, bool whole, struct stat *status, struct error *err)
{
    const char *path = update->mirror.remote;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int remote = safe_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    if (remote < 0)
        return errno == ENOENT || errno == ENOTDIR || fail_on_path(err, path);
    bool stable = dirlist_read_stable(remote, path, PACK_PATTERN,
                                      whole ? DIRLIST_TRIES : POLL_TRIES, &names, status, err);
    return (stable || err->code == EAGAIN) &&
           take_all(update, remote, &names, whole ? SIZE_MAX : PACKS_PER_POLL, err) && stable;
}

static bool is_resting(const struct update *update, int64_t rest)
{
    struct stat status;
    if (rest && !digest_set_is_empty(&update->before) && fstat(update->lock, &status) == 0 &&
        llabs(clock_wall() - clock_from_timespec(status.st_mtim)) < rest)
        return true;
    futimens(update->lock, NULL);
    return false;
}

static bool is_unchanged(struct update *update)
{
    struct stat status = {0};
    return (lstat(update->mirror.remote, &status) == 0 || errno == ENOENT) &&
           digest_set_has(&update->before, digest_times(&status));
}

/* What is here stays known, and the directory's times are forgotten. */
static void keep_the_rest(struct update *update)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    dirlist_read(update->local, update->mirror.local, PACK_PATTERN, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        digest_set_add(&update->now, digest_of(span_of(names.items[i]), 0));
}

bool mirror_update(struct mirror mirror, enum mirror_effort effort, int64_t rest,
                   _Atomic size_t *progress, struct error *err)
{
    AUTO(update_free)
    struct update update = {mirror,      progress,  effort == MIRROR_COPY, effort == MIRROR_CHECK,
                            .local = -1, .lock = -1};
    bool whole = effort >= MIRROR_WHOLE;
    if (!begin(&update, err))
        return false;
    if (is_resting(&update, rest) || (effort == MIRROR_POLL && is_unchanged(&update)))
        return true;
    struct stat status;
    bool taken;
    for (unsigned tries = 1;; tries++) {
        status = (struct stat){0};
        update.settled = true;
        taken = take_listing(&update, whole, &status, err);
        if (taken || !whole || err->code == EAGAIN || !is_overtaken(err) || tries == DIRLIST_TRIES)
            break;
        update.checks_all = false;
        digest_set_merge(&update.before, &update.now);
        digest_set_free(&update.now);
        digest_set_add(&update.now, stamp_of_boot());
    }
    if (!taken || update.now.values.failed || !sweep(&update, &update.now, err))
        keep_the_rest(&update);
    else if (update.settled &&
             llabs(clock_wall() - clock_from_timespec(status.st_ctim)) > TIMESTAMP_TICK)
        digest_set_add(&update.now, digest_times(&status));
    if (!digest_set_equal(&update.before, &update.now))
        digest_set_save(&update.now, update.state);
    return taken || (!whole && is_overtaken(err));
}

bool mirror_add(struct mirror mirror, const char *name, struct error *err)
{
    AUTO(update_free) struct update update = {mirror, .local = -1, .lock = -1};
    struct stat status;
    if (!begin(&update, err) || !fetch(&update, name, &status, err))
        return false;
    keep_the_rest(&update);
    digest_set_save(&update.now, update.state);
    return true;
}

void mirror_list(const char *local, struct vector *names)
{
    struct error ignored;
    AUTO_CLOSE int fd = safe_open(local, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    dirlist_read(fd, local, PACK_PATTERN, names, &ignored);
}

bool mirror_has_stubs(const char *local)
{
    AUTO(vector_free_items) struct vector names = {0};
    mirror_list(local, &names);
    for (size_t i = 0; i < names.count; i++)
        if (is_stub(local, names.items[i]))
            return true;
    return false;
}

static void *follow(void *context)
{
    const struct mirror *mirror = context;
    int64_t interval = LOCAL_INTERVAL;
    bool is_remote = false;
    for (unsigned polls = 1;; polls++) {
        /* Its filesystem may be mounted only later. */
        if (!is_remote &&
            (filesystem_is_fuse(mirror->remote) || filesystem_network_kind(mirror->remote))) {
            is_remote = true;
            interval = interval_between_polls();
        }
        clock_sleep(interval_jitter(interval));
        struct error ignored; /* What is here stays, and the publisher's rounds report trouble. */
        mirror_update(*mirror, polls % POLLS_PER_LIST ? MIRROR_POLL : MIRROR_LIST, interval / 4 * 3,
                      NULL, &ignored);
    }
    return NULL;
}

bool mirror_follow(struct mirror mirror, struct error *err)
{
    static struct mirror followed;
    pthread_t thread;
    followed = (struct mirror){strdup(mirror.remote), strdup(mirror.local)};
    if (!followed.remote || !followed.local)
        return fail_memory(err);
    return thread_start(&thread, "mirror", follow, &followed, err) && pthread_detach(thread) == 0;
}
