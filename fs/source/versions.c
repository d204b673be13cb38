#include "source/versions.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/stamp.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>

struct activity {
    bool in_use;
    int64_t time;
};

void versions_free(struct versions *versions)
{
    folder_free(&versions->top);
    folder_free(&versions->chosen);
    vector_free_items(&versions->known);
}

static struct activity activity_of(const struct folder *folder)
{
    struct activity last = {false, clock_from_timespec(folder->status.st_mtim)};
    for (size_t i = 0; i < folder->stores.count; i++) {
        struct error ignored;
        struct stat status;
        struct stamp stamp;
        AUTO_FREE char *real = folder_resolve(folder, folder->stores.items[i], &status, &ignored);
        if (real && stamp_take(real, &stamp) && (!last.in_use || stamp_mtime(&stamp) > last.time))
            last = (struct activity){true, stamp_mtime(&stamp)};
    }
    return last;
}

static int compare_with_slot(const void *name, const void *slot)
{
    return folder_order(name, *(void *const *)slot);
}

static bool is_known(const struct versions *versions, const char *name)
{
    const struct vector *known = &versions->known;
    return known->count &&
           bsearch(name, known->items, known->count, sizeof *known->items, compare_with_slot);
}

static bool is_chosen(const struct versions *versions, const char *path)
{
    return versions->chosen.path && strcmp(versions->chosen.path, path) == 0;
}

static bool needs_choice(const struct versions *versions)
{
    const struct folder *top = &versions->top;
    if (top->generation == versions->generation)
        return false;
    bool gone = versions->chosen.path ? !versions->chosen.real : top->stores.count == 0;
    bool same = top->versions.count == versions->known.count &&
                top->has_system_store == versions->had_system_store;
    for (size_t i = 0; same && i < top->versions.count; i++)
        same = strcmp(top->versions.items[i], versions->known.items[i]) == 0;
    return gone || !same;
}

/* When the name was made, or the nearest thing that the filesystem records. */
static int64_t birth_of(const char *directory, const char *name)
{
    AUTO_FREE char *path = path_join(directory, name);
    struct statx status;
    if (!path ||
        statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status) != 0)
        return INT64_MIN;
    struct statx_timestamp time =
        status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime;
    return clock_from_timespec((struct timespec){time.tv_sec, time.tv_nsec});
}

/*
 * User databases in `top` itself give way only to a version directory that came after them: they
 * are then what a mount wrote before MIOpen first ran. Leaves `best` zeroed if they stand.
 */
static bool find_best(const struct versions *versions, struct folder *best, struct error *err)
{
    const struct folder *top = &versions->top;
    int64_t loose = INT64_MIN;
    for (size_t i = 0; i < top->stores.count && top->versions.count; i++) {
        int64_t birth = birth_of(top->real, top->stores.items[i]);
        loose = birth > loose ? birth : loose;
    }
    struct activity latest = {false, INT64_MIN};
    for (size_t i = 0; i < top->versions.count; i++) {
        const char *name = top->versions.items[i];
        AUTO(folder_free)
        struct folder folder = {.path = path_join(top->path, name), .purpose = top->purpose};
        if (!allocated(folder.path, err) || !folder_refresh(&folder, err)) {
            if (err->code == ENOMEM)
                return false;
            if (!is_known(versions, name))
                log_warning("%s", error_message(err).text);
        }
        if (!folder.real)
            continue;
        /* A new one counts while empty: MIOpen makes the directory before the database. */
        bool current =
            (versions->started && !is_known(versions, name)) || is_chosen(versions, folder.path);
        if (!current && birth_of(top->real, name) <= loose)
            continue;
        struct activity activity = activity_of(&folder);
        activity.in_use |= current;
        if (activity.in_use == latest.in_use ? activity.time >= latest.time : activity.in_use) {
            latest = activity;
            folder_free(best);
            *best = folder;
            folder = (struct folder){0};
        }
    }
    return true;
}

static bool remember(struct versions *versions, struct error *err)
{
    vector_free_items(&versions->known);
    for (size_t i = 0; i < versions->top.versions.count; i++)
        if (!vector_adopt(&versions->known, strdup(versions->top.versions.items[i]), err))
            return false;
    versions->had_system_store = versions->top.has_system_store;
    return true;
}

static void announce(const struct versions *versions)
{
    /* SOURCE and `userdb` often name the same directory, and once is enough. */
    static struct lock mutex = LOCK_INITIALIZER(RANK_LEAF);
    static char announced[PATH_MAX];
    const struct folder *top = &versions->top;
    const char *path = versions_folder(versions)->path;
    GUARD(&mutex);
    if (strcmp(announced, path) == 0)
        return;
    snprintf(announced, sizeof announced, "%s", path);
    if (!versions->chosen.path) {
        log_layout_info("%s: using the stores in the directory itself", path);
        return;
    }
    log_layout_info("%s: using %s, the version directory written last", top->path, path_base(path));
    for (size_t i = 0; i < top->stores.count; i++)
        log_layout_warning(
            "%s/%s: left out, since MIOpen looks in %s; to get at its kernels, name the "
            "file in SOURCE",
            top->path, (const char *)top->stores.items[i], path);
}

static bool choose(struct versions *versions, bool *moved, struct error *err)
{
    AUTO(folder_free) struct folder best = {0};
    if (!versions->top.has_system_store && !find_best(versions, &best, err))
        return false;
    /* With everything deleted, MIOpen will come back to the same version directory. */
    bool stays = best.path ? is_chosen(versions, best.path)
                           : !versions->chosen.path || versions->top.stores.count == 0;
    if (!stays) {
        folder_free(&versions->chosen);
        versions->chosen = best;
        best = (struct folder){0};
        *moved = true;
        announce(versions);
    }
    return remember(versions, err);
}

bool versions_refresh(struct versions *versions, bool *moved, struct error *err)
{
    struct error inner;
    bool ok = folder_refresh(&versions->top, err);
    bool was_there = versions->chosen.real != NULL;
    bool inner_ok = !versions->chosen.path || folder_refresh(&versions->chosen, &inner);
    if (ok && (needs_choice(versions) || (was_there && !versions->chosen.real)))
        ok = choose(versions, moved, err);
    if (ok)
        versions->generation = versions->top.generation;
    versions->started = true;
    if (ok && !inner_ok && !*moved) {
        *err = inner;
        return false;
    }
    return ok;
}
