#include "kdb/run/quarantine.h"

#include "base/directory.h"
#include "base/path.h"
#include "kdb/run/check.h"

#define MARK "distrusted"

struct suspects {
    const char *path;
    struct store *store;
    struct digest_set *trusted, *ids;
};

bool quarantine_is_marked(const struct run_config *config)
{
    AUTO_FREE char *mark = path_join(config->state, MARK);
    return !mark || access(mark, F_OK) == 0;
}

void quarantine_mark(const struct run_config *config, struct digest_set *trusted)
{
    AUTO_FREE char *mark = path_join(config->state, MARK);
    if (mark && !quarantine_is_marked(config))
        digest_set_save(trusted, mark);
}

static bool add_if_new(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct suspects *suspects = context;
    struct row_digests digests;
    if (!census_row(suspects->path, suspects->store, key, suspects->trusted, &digests, err) ||
        !digest_set_has(suspects->trusted, digests.content))
        digest_set_add(suspects->ids, (uint64_t)key->id);
    return true;
}

static bool find_suspects(void *context, struct store *store, struct error *err)
{
    ((struct suspects *)context)->store = store;
    return store_scan(store, add_if_new, context, err);
}

bool quarantine_clear(const struct run_config *config, struct error *err)
{
    AUTO_FREE char *mark = allocated(path_join(config->state, MARK), err);
    AUTO(vector_free_items) struct vector paths = {0};
    AUTO(digest_set_free) struct digest_set trusted = {0};
    if (!mark || !userdb_list(config, &paths, err))
        return false;
    digest_set_load(&trusted, mark);
    /* A census is never empty, so another rank has done it. */
    if (digest_set_is_empty(&trusted) && !quarantine_is_marked(config))
        return true;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO(digest_set_free) struct digest_set ids = {0};
        struct suspects suspects = {paths.items[i], .trusted = &trusted, .ids = &ids};
        if (userdb_read(suspects.path, FOR_WRITING, find_suspects, &suspects, err)
                ? !check_set_aside(suspects.path, &ids, "another MIOpen may have saved", err)
                : err->cause != CAUSE_EMPTY && err->code != ENOENT)
            return !error_has_reason(err) &&
                   fail_at(err, err->code, suspects.path,
                           "cannot set aside what another MIOpen saved there: %s",
                           strerror(err->code));
    }
    safe_unlink(mark);
    return true;
}
