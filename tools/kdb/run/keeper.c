#include "kdb/run/keeper.h"

#include "base/clock.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "store/sqlite/writer.h"

#include <fcntl.h>

#define INTERVAL_STEP (2 * MILLISECOND)
#define INTERVAL_MAX (100 * MILLISECOND)

/* While the job compiles, holding it gains nothing. One that has no row yet has lost none. */
#define QUIET_TIME SECOND
#define EMPTY_SIZE (3 * 4096)

static bool is_held(const struct keeper *keeper, const struct stamp *file)
{
    for (size_t i = 0; i < keeper->stores.count; i++)
        if (stamp_same_file(store_stamp(keeper->stores.items[i]), file))
            return true;
    return false;
}

static void hold(struct keeper *keeper, const char *name)
{
    struct error ignored; /* MIOpen is only slower then. */
    struct stat status;
    struct stamp stamp;
    AUTO_FREE char *path = path_join(keeper->directory, name);
    if (!path || !stamp_take(path, &stamp) || is_held(keeper, &stamp) || stamp.wal_size ||
        (stamp.size > EMPTY_SIZE && llabs(clock_wall() - stamp.mtime) < QUIET_TIME))
        return;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, &ignored);
    struct store *store = real ? store_open(real, STORE_WRITABLE, &ignored) : NULL;
    if (store && !vector_add(&keeper->stores, store, &ignored))
        store_close(store);
}

static void let_go(struct store *store, enum store_change change)
{
    if (change == STORE_EDITED)
        store_checkpoint(store);
    store_retire(store);
    store_close(store);
}

int keeper_poll(struct keeper *keeper)
{
    if (!keeper->directory)
        return -1;
    STORE_NO_WAIT;
    size_t kept = 0;
    for (size_t i = 0; i < keeper->stores.count; i++) {
        enum store_change change = store_check(keeper->stores.items[i]);
        if (change == STORE_SAME)
            keeper->stores.items[kept++] = keeper->stores.items[i];
        else
            let_go(keeper->stores.items[i], change);
    }
    keeper->stores.count = kept;
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = open(keeper->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    dirlist_read(fd, keeper->directory, "gfx*.ukdb", &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        hold(keeper, names.items[i]);
    keeper->interval += keeper->interval < INTERVAL_MAX ? INTERVAL_STEP : 0;
    return (int)(keeper->interval / MILLISECOND);
}

void keeper_stop(struct keeper *keeper)
{
    STORE_NO_WAIT;
    for (size_t i = 0; i < keeper->stores.count; i++)
        let_go(keeper->stores.items[i], store_check(keeper->stores.items[i]));
    vector_free(&keeper->stores);
    free(STEAL(keeper->directory));
}
