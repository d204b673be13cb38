#include "kdb/run/userdb.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/interrupt.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/private_cache.h"
#include "source/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define STATE_DIRECTORY ".run"
#define READ_ATTEMPTS 20
#define PAUSE (10 * MILLISECOND)

static char *make_private(const char *kind, const char *name, struct error *err)
{
    AUTO_FREE char *root = private_cache_directory(true, err);
    AUTO_FREE char *path = root ? allocated(text_format("%s/%s/%s", root, kind, name), err) : NULL;
    if (path && directory_make(path, err) &&
        (access(path, W_OK | X_OK) == 0 || fail_on_path(err, path)))
        return STEAL(path);
    error_remedy(err, "give --userdb a directory on local disk");
    return NULL;
}

static char *make_given(const char *given, struct error *err)
{
    AUTO_FREE char *path = path_absolute(given);
    struct stat status;
    if (path &&
        (folder_is_user_database(path) || (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))))
        return fail_null_at(
            err, ENOTDIR, given,
            "--userdb takes the directory in which MIOpen makes its databases, not a file");
    if (path && !directory_make(path, err))
        return NULL;
    if (path && access(path, W_OK | X_OK) == 0)
        return STEAL(path);
    error_set_errno(err, given, "cannot keep kernels there");
    return NULL;
}

static char *make_state(const char *userdb, struct error *err)
{
    if (!filesystem_network_kind(userdb)) {
        AUTO_FREE char *path = allocated(path_join(userdb, STATE_DIRECTORY), err);
        if (path && directory_make(path, err))
            return STEAL(path);
        /* A link that root refuses need not stop the job. */
        if (!resolve_refused(err))
            return NULL;
    }
    AUTO_FREE char *name =
        allocated(text_format("%016" PRIx64, digest_of(span_of(userdb), 0)), err);
    return name ? make_private("run", name, err) : NULL;
}

bool userdb_prepare(struct run_config *config, const char *given, struct error *err)
{
    config->userdb =
        given ? make_given(given, err)
              : make_private("user", config->identity ? config->identity : "unknown", err);
    config->state = config->userdb ? make_state(config->userdb, err) : NULL;
    if (!config->state)
        return false;
    const char *stores = run_config_stores(config);
    AUTO_FREE char *whole = stores ? path_absolute(stores) : NULL;
    uint64_t seed = config->packs ? digest_of(span_of(config->packs), 0) : 0;
    config->files = text_format("%s/files-%016" PRIx64, config->state,
                                digest_of(span_of(whole ? whole : ""), seed));
    return allocated(config->files, err);
}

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
    for (size_t i = 0; i < top.versions.count; i++) {
        AUTO(folder_free)
        struct folder version = {.path = path_join(top.path, top.versions.items[i]),
                                 .purpose = FOR_WRITING};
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

static bool read_once(const char *path, userdb_reader *reader, void *context, struct error *err)
{
    STORE_NO_WAIT;
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, err);
    AUTO(cleanup_store) struct store *store = real ? store_open(real, STORE_SHARED, err) : NULL;
    return store && (!reader || reader(context, store, err));
}

/*
 * Other ranks' MIOpen takes no lock of ours, and a database without a WAL is read as a snapshot.
 * So a failure counts only if the file did not change meanwhile.
 */
bool userdb_read(const char *path, userdb_reader *reader, void *context, struct error *err)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct stamp before = {0}, after = {0};
        stamp_take(path, &before);
        if (read_once(path, reader, context, err))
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
