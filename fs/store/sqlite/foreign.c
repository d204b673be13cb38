#include "store/sqlite/foreign.h"

#include "base/path.h"
#include "base/resolve.h"

#include <fcntl.h>

static bool prepare_to_write(struct foreign *file, bool create, struct error *err)
{
    const char *path = file->store.path;
    if (!resolve_check_sidecars(path, err))
        return false;
    AUTO_CLOSE int directory = connection_enter_directory(&file->store, &file->acting, err);
    if (directory < 0 || !create)
        return directory >= 0;
    AUTO_CLOSE int fd =
        openat(directory, path_base(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd >= 0 || errno == EEXIST || fail_errno(err, "cannot make it");
}

bool foreign_open(struct foreign *file, const char *path, enum foreign_access access,
                  struct error *err)
{
    bool writes = access != FOREIGN_SNAPSHOT;
    struct stat status;
    struct store *store = &file->store;
    store->access = writes ? STORE_WRITABLE : STORE_FROZEN;
    store->path = resolve_path(path, writes ? FOR_WRITING : FOR_READING, &status, err);
    if (!store->path || (writes && !prepare_to_write(file, access == FOREIGN_CREATE, err)))
        return false;
    if (!stamp_take(store->path, &store->opened))
        return fail_errno(err, "cannot read it");
    if (!S_ISREG(store->opened.mode))
        return fail(err, EINVAL, "not a regular file");
    file->connection = connection_new(store, err);
    return file->connection && connection_start(file->connection, err);
}

void foreign_close(struct foreign *file)
{
    connection_close(&file->connection);
    acting_end(&file->acting);
    free(STEAL(file->store.path));
}

bool foreign_is_unchanged(const struct foreign *file)
{
    struct stamp now;
    return stamp_take(file->store.path, &now) && stamp_equal(&now, &file->store.opened);
}

bool foreign_step(struct foreign *file, sqlite3_stmt *statement, struct error *err)
{
    return sqlite3_step(statement) == SQLITE_DONE || sql_fail(file->connection, err);
}
