#include "kdb/run/placement.h"

#include "base/digest.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "kdb/run/claim.h"
#include "miopen/private_cache.h"
#include "source/folder.h"

#include <fcntl.h>
#include <inttypes.h>

#define ROOM (128 * 1024) /* for a new database with its -wal and -shm */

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

bool placement_check_given(const char *given, struct error *err)
{
    struct stat status = {0};
    AUTO_FREE char *path = path_absolute(given);
    AUTO_FREE char *real = path ? resolve_path(path, FOR_WRITING, &status, err) : NULL;
    if (path &&
        (folder_is_user_database(path) || (real && status.st_mode && !S_ISDIR(status.st_mode))))
        return fail_at(
            err, ENOTDIR, given,
            "--userdb takes the directory in which MIOpen makes its databases, not a file");
    return !path || real || !resolve_refused(err);
}

/* MIOpen throws if it cannot save, so a full disk or quota rules a directory out. */
static bool make_writable(const char *path, struct error *err)
{
    AUTO_CLOSE int directory = directory_open(path, true, err);
    if (directory < 0)
        return false;
    AUTO_CLOSE int probe = tmpfile_scratch(directory, ".");
    if (probe >= 0 && (errno = posix_fallocate(probe, 0, ROOM)) == 0)
        return true;
    return fail_errno_at(err, path, "cannot keep kernels there");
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

static struct claim our_claim(const struct run_config *config)
{
    return claim_of(config->model.identity, config->version, config->tag);
}

static bool is_same_directory(const char *a, const char *b)
{
    struct stamp one, other;
    return stamp_take(a, &one) && stamp_take(b, &other) && stamp_same_file(&one, &other);
}

/* Adds `directory`, which it frees, unless that is missing or is served as the userdb. */
static bool add_cache(struct run_config *config, char *directory, struct error *err)
{
    AUTO_FREE char *path = allocated(directory, err);
    if (!path)
        return false;
    return access(path, F_OK) != 0 || is_same_directory(path, config->userdb) ||
           is_same_directory(path, config->databases) ||
           vector_adopt(&config->caches, STEAL(path), err);
}

/* A directory that bears the version's name is that version's, wherever it lies. */
static bool find_own_cache(struct run_config *config, const struct model *model,
                           const char *version, struct error *err)
{
    /* With no library, the model's version is only that of some installation. */
    if (!model->cache || (model->version && strcmp(model->version, version) != 0))
        return true;
    AUTO_FREE char *inner = allocated(path_join(model->cache, version), err);
    if (!inner)
        return false;
    if (version[0] && !model->cache_is_exact && access(inner, F_OK) == 0)
        return add_cache(config, STEAL(inner), err);
    /* It may be a userdb, as for a `kdb run` inside another. */
    struct claim owner = claim_read(model->cache);
    struct claim ours = claim_of(config->expected, version, config->tag);
    return !claim_admits(&owner, &ours) || (owner.build[0] && !config->expected) ||
           add_cache(config, strdup(model->cache), err);
}

static void tell_of_owner(const char *top, const struct claim *owner, const char *instead)
{
    if (owner->unreadable)
        log_warning("%s/" CLAIM_FILE ": damaged, unreadable or of a newer kdbfs, so the kernels "
                    "beside it are left alone and this run uses %s; delete it if they are this "
                    "MIOpen's",
                    top, instead);
    else
        log_warning(
            "%s: holds the kernels of another MIOpen (%s%s%s %s), which are left alone; this "
            "one's are kept in %s",
            top, owner->version, owner->version[0] ? ", " : "", owner->build[0] ? "build" : "tag",
            owner->build[0] ? owner->build : owner->tag, instead);
}

/* Another library gets a directory inside, so that nothing moves and both can run at once. */
static bool claim_userdb(struct run_config *config, struct claim *owner, struct error *err)
{
    const struct claim ours = our_claim(config);
    if (!make_writable(config->userdb, err) || !claim_take(config->userdb, &ours, owner, err))
        return false;
    if (claim_admits(owner, &ours))
        return true;
    const char *top = config->enclosing = config->userdb;
    const struct claim first = *owner;
    const char *name = ours.build[0] ? ours.build : ours.tag[0] ? ours.tag : "unknown";
    config->userdb = allocated(text_format("%s/miopen-%.200s", top, name), err);
    if (!config->userdb || !make_writable(config->userdb, err) ||
        !claim_take(config->userdb, &ours, owner, err))
        return false;
    if (!claim_admits(owner, &ours))
        return fail_at(err, EEXIST, config->userdb,
                       "holds the kernels of another MIOpen" REMEDY "give another --userdb");
    tell_of_owner(top, &first, config->userdb);
    /* Before there were records, each newer MIOpen had its version directory there. */
    if (!config->version || first.unreadable || strcmp(first.version, config->version) == 0)
        return true;
    AUTO_FREE char *earlier = allocated(path_join(top, config->version), err);
    return earlier &&
           (access(earlier, F_OK) != 0 || vector_adopt(&config->caches, STEAL(earlier), err));
}

/* Left to itself, the driver would take the version directory that was written last. */
static bool choose_databases(struct run_config *config, const char *version, struct error *err)
{
    AUTO(folder_free) struct folder top = {.path = strdup(config->userdb), .purpose = FOR_WRITING};
    if (!allocated(top.path, err) || !folder_refresh(&top, err))
        return false;
    bool pinned = version[0] && top.versions.count;
    for (size_t i = 0; pinned && config->claimed && i < top.versions.count; i++)
        if (strcmp(top.versions.items[i], version) != 0)
            log_info("%s/%s: left alone, since this MIOpen is %s", top.path,
                     (const char *)top.versions.items[i], version);
    config->databases = allocated(pinned ? path_join(top.path, version) : strdup(top.path), err);
    return config->databases && (!pinned || make_writable(config->databases, err));
}

bool placement_choose(struct run_config *config, const char *given, struct error *err)
{
    config->userdb =
        given ? path_absolute(given)
              : make_private("user", config->identity ? config->identity : "unknown", err);
    struct claim owner;
    if (!config->userdb)
        return given && fail_errno_at(err, given, "cannot keep kernels there");
    if (!claim_userdb(config, &owner, err))
        return false;
    const char *build = config->library ? config->model.identity : owner.build;
    const char *version = config->version ? config->version : config->library ? "" : owner.version;
    config->claimed = config->library && !owner.build[0];
    if ((build[0] && !(config->expected = allocated(strdup(build), err))) ||
        !choose_databases(config, version, err) ||
        !find_own_cache(config, &config->model, version, err) ||
        !find_own_cache(config, &config->outside, version, err))
        return false;
    config->state = make_state(config->userdb, err);
    if (!config->state)
        return false;
    const char *stores = run_config_stores(config);
    AUTO_FREE char *whole = stores ? path_absolute(stores) : NULL;
    uint64_t seed = config->packs ? digest_of(span_of(config->packs), 0) : 0;
    /* What one user may read of the shared directory, another who has this userdb may not. */
    if (config->packs && !(config->mirror = allocated(text_format("%s/" MIRROR_PREFIX "%016" PRIx64,
                                                                  config->state, seed + geteuid()),
                                                      err)))
        return false;
    for (size_t i = 0; i < config->caches.count; i++)
        seed = digest_of(span_of(config->caches.items[i]), seed);
    config->files = text_format("%s/" FILES_PREFIX "%016" PRIx64, config->state,
                                digest_of(span_of(whole ? whole : ""), seed));
    return allocated(config->files, err);
}

bool placement_confirm(const struct run_config *config, const char *library)
{
    struct error ignored;
    struct claim ours = our_claim(config), before;
    AUTO(model_free) struct model model = {0};
    if (!config->expected && library &&
        model_ask(&(struct model_query){.library = library}, &model, &ignored))
        ours = claim_of(model.identity, model.version, config->tag);
    claim_take(config->userdb, &ours, &before, &ignored);
    return claim_admits(&before, &ours);
}

void placement_disown(const struct run_config *config)
{
    const struct claim ours = our_claim(config);
    if (config->claimed)
        claim_drop(config->userdb, &ours);
}
