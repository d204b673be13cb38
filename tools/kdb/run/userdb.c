#include "kdb/run/userdb.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/directory.h"
#include "base/flock.h"
#include "base/interrupt.h"
#include "base/path.h"
#include "base/text.h"
#include "source/folder.h"
#include "source/source.h"

#include <fcntl.h>
#include <inttypes.h>

#define READ_ATTEMPTS 20
#define PAUSE (10 * MILLISECOND)

bool userdb_lock(const struct run_config *config, const char *file, int *fd, struct error *err)
{
    struct error ignored;
    /* Made again, since the command may have cleared the cache. */
    AUTO_CLOSE int state = directory_open(config->state, true, &ignored);
    *fd = file ? flock_open(file) : openat(state, ".", O_RDONLY | O_CLOEXEC);
    return flock_take(*fd, INT64_MAX, err);
}

char *userdb_record_of(const struct run_config *config, const char *work, const char *subject,
                       struct error *err)
{
    return allocated(
        text_format("%s/%s-%016" PRIx64, config->state, work, digest_of(span_of(subject), 0)), err);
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
    return path_is_in(path, config->userdb);
}

static bool adds_version(const struct run_config *config)
{
    enum model_answer adds = config->library ? config->model.adds_version : ANSWER_UNKNOWN;
    /* Every build that adds a version directory hides its symbols. */
    return adds == ANSWER_YES || (adds == ANSWER_UNKNOWN && !config->hookable);
}

bool userdb_is_miopens(const struct run_config *config, const char *path)
{
    return userdb_is_loose(config, path) != adds_version(config);
}

char *userdb_miopens_directory(const struct run_config *config)
{
    if (!config->library || strchr(config->userdb, '~'))
        return NULL;
    if (!adds_version(config))
        return strdup(config->userdb);
    return config->version ? path_join(config->userdb, config->version) : NULL;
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
