/* Brings each stack up to date with its files. */
#include "catalog/internal.h"

#include "base/clock.h"
#include "base/path.h"
#include "catalog/user.h"

#define LISTINGS_MAX 8

void refresh_user(struct catalog *catalog, bool thorough)
{
    STORE_NO_WAIT;
    struct error ignored; /* What is not seen now is seen at the next refresh. */
    user_sync(catalog, &ignored);
    stack_scan(catalog, &catalog->user, thorough);
}

/* Under the write lock. */
static bool is_in_userdb(const struct catalog *catalog, const struct source_file *file)
{
    const struct vector *files = userdb_files(catalog->userdb);
    for (size_t i = 0; i < files->count; i++)
        if (source_is_same_file(files->items[i], file->real, &file->stamp))
            return true;
    return false;
}

/* Without the write lock, a user database that is new to both stacks may belong to either. */
static bool may_be_in_userdb(struct catalog *catalog, const struct source_file *file)
{
    GUARD(&catalog->lock);
    return user_layer_of_file(catalog, file) ||
           (path_has_extension(file->path, ".ukdb") && !stack_find(&catalog->system, file->path));
}

/* SOURCE's files, but for those of userdb. `in_doubt` is set if one may be missing. */
static bool list_system_files(struct catalog *catalog, struct vector *files, bool *in_doubt,
                              struct error *err)
{
    *in_doubt = catalog->userdb && !lock_try(&catalog->write_lock);
    AUTO(cleanup_lock)
    struct lock *held = catalog->userdb && !*in_doubt ? &catalog->write_lock : NULL;
    /* After SOURCE was listed, so that each file of userdb in it is known as such. */
    if (held)
        userdb_refresh(catalog->userdb);
    const struct vector *all = source_files(catalog->source);
    for (size_t i = 0; i < all->count; i++) {
        struct source_file *file = all->items[i];
        bool is_users =
            held ? is_in_userdb(catalog, file) : *in_doubt && may_be_in_userdb(catalog, file);
        if (!is_users && !vector_add(files, file, err))
            return false;
    }
    return true;
}

static bool sync_system(struct catalog *catalog, struct error *err)
{
    AUTO(vector_free) struct vector files = {0};
    bool in_doubt;
    bool synced = list_system_files(catalog, &files, &in_doubt, err) &&
                  stack_sync(catalog, &catalog->system, &files, &(bool){false}, err);
    catalog->system.unsettled |= !synced || in_doubt;
    return synced;
}

bool refresh_system(struct catalog *catalog, bool urgent, struct error *err)
{
    bool again = true;
    for (unsigned listings = 0; again && listings < LISTINGS_MAX; listings++) {
        catalog->system.doubtful = false;
        bool changed = source_refresh(catalog->source, urgent || listings > 0);
        bool reshaped = atomic_exchange(&catalog->user_reshaped, false);
        if ((changed || reshaped || stack_needs_sync(&catalog->system)) &&
            !sync_system(catalog, err))
            return false;
        stack_scan(catalog, &catalog->system, urgent);
        /* The first listing of all has no earlier one to show that files are being replaced. */
        again =
            (changed && catalog->system.doubtful) || (catalog_is_opening(catalog) && listings == 0);
    }
    return true;
}

static void set_loading_mtime(struct catalog *catalog, int64_t mtime)
{
    GUARD(&catalog->lock);
    catalog->loading_mtime = mtime;
}

bool refresh_first(struct catalog *catalog, struct error *err)
{
    AUTO(store_restore_waiting)
    __attribute__((unused)) bool waited = store_set_waiting(!catalog->no_wait);
    set_loading_mtime(catalog, clock_wall());
    catalog->system.unsettled = true;
    /* Users' rows last: where two digests collide, writing must not change which came first. */
    bool read = refresh_system(catalog, catalog->dormant, err) && user_sync(catalog, err);
    set_loading_mtime(catalog, 0);
    return read;
}
