#include "kdb/run/userdb.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/interrupt.h"
#include "base/path.h"
#include "source/folder.h"
#include "source/source.h"

#include <fcntl.h>
#include <sys/file.h>

#define READ_ATTEMPTS 20
#define PAUSE (10 * MILLISECOND)

bool userdb_lock(const struct run_config *config, const char *file, int *fd, struct error *err)
{
    struct error ignored;
    /* Made again, since the command may have cleared the cache. */
    AUTO_CLOSE int state = directory_open(config->state, true, &ignored);
    const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    *fd = file ? safe_open(file, flags | O_CREAT, 0666) : openat(state, ".", flags);
    while (*fd >= 0 && flock(*fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        if (!interrupt_sleep(PAUSE, err))
            return false;
    return true;
}

static bool add_databases(struct folder *folder, struct vector *paths, struct error *err)
{
    if (!allocated(folder->path, err) || !folder_refresh(folder, err))
        return false;
    for (size_t i = 0; i < folder->stores.count; i++) {
        const char *name = folder->stores.items[i];
        if (folder_is_user_database(name) &&
            !vector_adopt(paths, path_join(folder->path, name), err))
            return false;
    }
    return true;
}

bool userdb_list(const struct run_config *config, struct vector *paths, struct error *err)
{
    AUTO(folder_free) struct folder top = {.path = strdup(config->userdb), .purpose = FOR_WRITING};
    if (!add_databases(&top, paths, err))
        return false;
    bool pinned = strcmp(config->databases, config->userdb) != 0;
    for (size_t i = 0; i < top.versions.count; i++) {
        AUTO(folder_free)
        struct folder version = {.path = path_join(top.path, top.versions.items[i]),
                                 .purpose = FOR_WRITING};
        if (pinned && version.path && strcmp(version.path, config->databases) != 0)
            continue;
        if (!add_databases(&version, paths, err) && err->code == ENOMEM)
            return false;
    }
    return true;
}

bool userdb_is_loose(const struct run_config *config, const char *path)
{
    return path_is_under(path, config->userdb) &&
           path_base(path) == path + strlen(config->userdb) + 1;
}

bool userdb_is_miopens(const struct run_config *config, const char *path)
{
    enum model_answer adds = config->library ? config->model.adds_version : ANSWER_UNKNOWN;
    /* Every build that adds a version directory hides its symbols. */
    if (userdb_is_loose(config, path))
        return adds == ANSWER_NO || (adds == ANSWER_UNKNOWN && config->hookable);
    return adds == ANSWER_YES || (adds == ANSWER_UNKNOWN && !config->hookable);
}

static bool read_once(const char *path, enum purpose purpose, userdb_reader *reader, void *context,
                      struct error *err)
{
    STORE_NO_WAIT;
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, purpose, &status, err);
    if (!real)
        return false;
    const struct source_file file = {.path = real, .real = real};
    AUTO(cleanup_store)
    struct store *store = purpose == FOR_READING ? source_open_store(&file, err)
                                                 : store_open(real, STORE_SHARED, err);
    return store && (!reader || reader(context, store, err));
}

/*
 * Other ranks' MIOpen takes no lock of ours, and a database without a WAL is read as a snapshot.
 * So a failure counts only if the file did not change meanwhile.
 */
bool userdb_read(const char *path, enum purpose purpose, userdb_reader *reader, void *context,
                 struct error *err)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct stamp before = {0}, after = {0};
        stamp_take(path, &before);
        if (read_once(path, purpose, reader, context, err))
            return true;
        if (err->cause == CAUSE_EMPTY || !interrupt_sleep(PAUSE, err))
            return false;
        if (!stamp_take(path, &after) && errno == ENOENT)
            return refuse(err, ENOENT);
        if (err->code != ESTALE && err->code != EBUSY && stamp_equal(&before, &after))
            return false;
    }
    return refuse(err, EBUSY);
}
