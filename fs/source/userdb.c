#include "source/userdb.h"

#include "base/directory.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/private_cache.h"
#include "source/folder.h"
#include "source/listing.h"
#include "source/own_cache.h"

#include <fcntl.h>

#define EXTENSION ".ukdb"

struct userdb {
    struct file_listing *listing;
    char *parent; /* of the only file; NULL for a directory */
    struct own_cache cache;
    struct gpus gpus;
    struct vector companions; /* listings */
    struct vector files;      /* of all listings, if there are companions */
    bool incomplete;          /* memory ran out while those were gathered */
};

static bool check_file(const char *path, const char *real, mode_t mode, struct error *err)
{
    if (mode != 0 && !S_ISREG(mode))
        return fail_at(err, EINVAL, path,
                       "is not a regular file" REMEDY "give %s a directory or a " EXTENSION " file",
                       error_wording("userdb=", "as the userdb"));
    return resolve_check_sidecars(real, err);
}

static bool start(struct userdb *userdb, const char *path, const char *version, bool read_only,
                  struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, err);
    if (!real)
        return false;
    bool file = status.st_mode ? !S_ISDIR(status.st_mode) : folder_is_user_database(path);
    if (file && !(check_file(path, real, status.st_mode, err) &&
                  (userdb->parent = allocated(path_directory(path), err))))
        return false;
    if (!file && status.st_mode == 0 && !read_only && !directory_make(real, err)) {
        error_remedy(err, "give %s a directory that you can write",
                     error_wording("userdb=", "as the userdb"));
        return false;
    }
    const char *network = filesystem_network_kind(real);
    if (network)
        log_warning("%s: a user database on %s is unsafe: its write-ahead log is coordinated "
                    "through shared memory, so use from two machines corrupts it; put userdb on "
                    "a local disk",
                    path, network);
    userdb->listing = listing_open_version(
        path, version, file ? LISTING_FILE : LISTING_USER_DATABASES, FOR_WRITING, err);
    return userdb->listing != NULL;
}

/* One that cannot be listed is left out. */
static bool add_companion(struct userdb *userdb, const char *path, const char *version,
                          struct error *err)
{
    struct file_listing *listing =
        listing_open_version(path, version, LISTING_USER_DATABASES, FOR_WRITING, err);
    if (listing && vector_add(&userdb->companions, listing, err))
        return true;
    listing_close(listing);
    if (err->code != ENOMEM)
        log_warning("%s", error_message(err).text);
    return err->code != ENOMEM;
}

static bool add_companions(struct userdb *userdb, struct error *err)
{
    const struct own_cache *cache = &userdb->cache;
    if (cache->run && cache->version) {
        AUTO_FREE char *versioned = allocated(path_join(cache->run, cache->version), err);
        if (!versioned || !add_companion(userdb, versioned, "", err))
            return false;
    }
    return (!cache->run || add_companion(userdb, cache->run, cache->version ? "" : NULL, err)) &&
           (!cache->loose || add_companion(userdb, cache->loose, "", err));
}

/* A file that came twice would wait for its own lock. */
static bool add_files(struct userdb *userdb, const struct file_listing *listing, struct error *err)
{
    const struct vector *files = listing_files(listing);
    for (size_t i = 0; i < files->count; i++) {
        struct source_file *file = files->items[i];
        bool known = false;
        for (size_t j = 0; listing != userdb->listing && j < userdb->files.count; j++)
            known |= source_is_same_file(userdb->files.items[j], file->real, &file->stamp);
        if (!known && !vector_add(&userdb->files, file, err))
            return false;
    }
    return true;
}

static bool gather(struct userdb *userdb, struct error *err)
{
    userdb->files.count = 0;
    bool whole = !userdb->companions.count || add_files(userdb, userdb->listing, err);
    for (size_t i = 0; whole && i < userdb->companions.count; i++) {
        const struct file_listing *listing = userdb->companions.items[i];
        /* In /var/tmp, another user may have made the directory since it was chosen. */
        if (!path_is_under(listing_path(listing), userdb->cache.run) ||
            private_cache_holds(userdb->cache.run))
            whole = add_files(userdb, listing, err);
    }
    userdb->incomplete = !whole;
    return whole;
}

static bool start_in(struct userdb *userdb, const char *path, const struct userdb_config *config,
                     struct error *err)
{
    struct own_cache *cache = &userdb->cache;
    userdb->gpus = config->model ? config->model->gpus : gpus_find(KFD_TOPOLOGY);
    if (config->follow_miopen && !folder_is_user_database(path) &&
        !own_cache_find(path, config->model, !config->read_only, cache, err))
        return false;
    return start(userdb, cache->directory ? cache->directory : path,
                 cache->exact ? "" : cache->version, config->read_only, err) &&
           add_companions(userdb, err) && gather(userdb, err);
}

struct userdb *userdb_open(const struct userdb_config *config, struct error *err)
{
    const char *path = config->path;
    resolve_avoid(config->mountpoint);
    if (!path[0])
        return fail_null(err, EINVAL,
                         "userdb is empty" REMEDY "give a directory or a " EXTENSION " file");
    AUTO_FREE char *absolute = path_absolute(path);
    if (!absolute)
        error_set_errno(err, path, "cannot tell the working directory");
    struct userdb *userdb = absolute ? allocated(calloc(1, sizeof *userdb), err) : NULL;
    if (userdb && start_in(userdb, absolute, config, err))
        return userdb;
    userdb_close(userdb);
    return NULL;
}

void userdb_close(struct userdb *userdb)
{
    if (!userdb)
        return;
    listing_close(userdb->listing);
    for (size_t i = 0; i < userdb->companions.count; i++)
        listing_close(userdb->companions.items[i]);
    vector_free(&userdb->companions);
    vector_free(&userdb->files);
    own_cache_free(&userdb->cache);
    free(userdb->parent);
    free(userdb);
}

bool userdb_refresh(struct userdb *userdb)
{
    bool changed = listing_refresh(userdb->listing, false) || userdb->incomplete;
    for (size_t i = 0; i < userdb->companions.count; i++)
        changed |= listing_refresh(userdb->companions.items[i], false);
    struct error ignored;
    if (changed)
        gather(userdb, &ignored);
    return changed;
}

const struct vector *userdb_files(const struct userdb *userdb)
{
    return userdb->companions.count ? &userdb->files : listing_files(userdb->listing);
}

bool userdb_is_companion(const struct userdb *userdb, const char *path)
{
    const struct vector *own = listing_files(userdb->listing);
    for (size_t i = 0; i < own->count; i++)
        if (strcmp(((const struct source_file *)own->items[i])->path, path) == 0)
            return false;
    return true;
}

const char *userdb_other_mode(const struct userdb *userdb, const char *arch)
{
    const char *other = NULL;
    for (size_t i = 0; userdb->cache.directory && i < userdb->gpus.count; i++) {
        const char *name = userdb->gpus.list[i].target.arch;
        if (strcmp(name, arch) == 0)
            return NULL;
        if (span_equal((struct span){name, strcspn(name, "_")},
                       (struct span){arch, strcspn(arch, "_")}))
            other = name;
    }
    return other;
}

const char *userdb_directory(const struct userdb *userdb)
{
    return userdb->parent ? userdb->parent : listing_path(userdb->listing);
}

const char *userdb_only_file(const struct userdb *userdb)
{
    return userdb->parent ? listing_path(userdb->listing) : NULL;
}

/* A name that MIOpen could have made outranks a renamed copy, however new. */
static unsigned newest_count(const struct vector *files, const char *arch)
{
    unsigned cu = 0;
    bool best_exact = false;
    int64_t newest = INT64_MIN;
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        struct span name = span_of(path_base(file->path));
        struct target found;
        bool exact = span_ends(name, EXTENSION) &&
                     target_parse(span_head(name, name.size - strlen(EXTENSION)), &found);
        if (!(exact || target_from_file_name(file->path, &found)) || found.cu == 0 ||
            strcmp(found.arch, arch) != 0)
            continue;
        if (exact == best_exact ? stamp_mtime(&file->stamp) > newest : exact) {
            cu = found.cu;
            best_exact = exact;
            newest = stamp_mtime(&file->stamp);
        }
    }
    return cu;
}

enum cu_origin userdb_choose_cu(const struct userdb *userdb, unsigned store_cu,
                                struct target *target)
{
    if (target->cu)
        return CU_GIVEN;
    unsigned gpu = gpus_cu_count(&userdb->gpus, target->arch);
    target->cu = newest_count(listing_files(userdb->listing), target->arch);
    if (gpu && (userdb->cache.directory || !target->cu)) {
        target->cu = gpu;
        return CU_GPU;
    }
    if (!target->cu)
        target->cu = newest_count(&userdb->files, target->arch);
    if (target->cu)
        return CU_EXISTING_FILE;
    target->cu = store_cu;
    return store_cu ? CU_GUESSED : CU_NONE;
}

char *userdb_path_for(const struct userdb *userdb, const struct target *target)
{
    if (userdb->parent)
        return strdup(userdb_only_file(userdb));
    AUTO_FREE char *name = text_format("%s" EXTENSION, target_format(target).text);
    return name ? path_join(userdb_directory(userdb), name) : NULL;
}

bool userdb_create(const char *path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, err);
    if (!real || !check_file(path, real, status.st_mode, err))
        return false;
    if (status.st_mode != 0)
        return true;
    AUTO_FREE char *parent = allocated(path_directory(real), err);
    AUTO_CLOSE int directory = parent ? directory_open(parent, true, err) : -1;
    if (directory < 0)
        return false;
    AUTO_CLOSE int fd = safe_open(real, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return errno == EEXIST || fail_errno_at(err, path, "cannot create the user database");
    return (fsync(fd) == 0 && directory_sync_at(directory)) ||
           fail_errno_at(err, path, "cannot sync");
}
