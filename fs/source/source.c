#include "source/source.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/private_cache.h"
#include "source/folder.h"
#include "source/interval.h"
#include "source/listing.h"
#include "source/stub.h"
#include "source/suggest.h"
#include "source/sysdb.h"
#include "source/unpack.h"
#include "tuning/read.h"

#include <fcntl.h>

struct part {
    struct file_listing *listing;
    enum listing_kind kind;
    bool of_run;   /* in the userdb of `kdb run` */
    bool is_sysdb; /* MIOpen's own db directory */
    bool networked;
    int64_t due; /* when a networked part is next polled */
};

struct source {
    struct vector parts;
    struct vector directories;
    struct vector files; /* owned by the listings */
    bool incomplete;     /* memory ran out while `files` was gathered */
    char *userdb;
    struct model model; /* with `auto` */
    struct gpus gpus;   /* once a part `is_sysdb` */
    int64_t interval;   /* 0 until a part is networked */
};

static void schedule_polls(struct source *source, struct part *part)
{
    const char *path = listing_path(part->listing);
    /* An installation has too many files to look at as often as a local directory. */
    part->networked = part->kind == LISTING_LIBRARIES ||
                      (part->kind != LISTING_FILE && filesystem_is_fuse(path)) ||
                      filesystem_network_kind(path);
    if (!part->networked)
        return;
    if (!source->interval)
        source->interval = interval_between_polls();
    part->due = clock_steady() + interval_jitter(source->interval);
    listing_set_remote(part->listing);
}

/* Takes `listing`, which may be NULL. */
static bool adopt_listing(struct source *source, struct file_listing *listing,
                          enum listing_kind kind, struct error *err)
{
    if (!listing || !vector_adopt(&source->parts, calloc(1, sizeof(struct part)), err)) {
        listing_close(listing);
        return false;
    }
    struct part *part = source->parts.items[source->parts.count - 1];
    *part = (struct part){listing, .kind = kind};
    schedule_polls(source, part);
    return true;
}

static bool add_listing(struct source *source, const char *path, const char *version,
                        enum listing_kind kind, struct error *err)
{
    return adopt_listing(source, listing_open_version(path, version, kind, FOR_READING, err), kind,
                         err) &&
           (kind != LISTING_STORES || vector_adopt(&source->directories, strdup(path), err));
}

static bool check_part(const char *path, const char *real, mode_t mode, struct error *err)
{
    struct stat link;
    if (mode == 0 && lstat(path, &link) == 0)
        return fail_at(err, ENOENT, path, "links to %s, which is missing" REMEDY "repair the link",
                       real);
    if (mode == 0)
        return fail_at(err, ENOENT, path,
                       "no such file or directory" REMEDY
                       "check the path (SOURCE is a list, so write a colon in a name as \\:)") ||
               suggest_path(path, err);
    if (S_ISFIFO(mode) || S_ISSOCK(mode))
        return fail_at(err, EINVAL, path,
                       "is a pipe or socket, not a regular file" REMEDY
                       "save the store to a file and give that");
    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return fail_at(err, EINVAL, path,
                       "is a device, not a regular file" REMEDY "give a .kdb file or a directory");
    if (resolve_permits(AT_FDCWD, real, S_ISDIR(mode) ? R_OK | X_OK : R_OK))
        return true;
    if (errno != EACCES)
        return fail_on_path(err, path);
    error_set(err, EACCES, path,
              "permission denied" REMEDY
              "have its owner make it readable (chmod a+rX), or run as a user who can read it");
    err->cause = CAUSE_UNREADABLE;
    return false;
}

/* Makes `path`, the latest part, the default `userdb` if it has the first user database. */
static bool offer_userdb(struct source *source, const char *path, struct error *err)
{
    const struct part *part = source->parts.items[source->parts.count - 1];
    const struct vector *files = listing_files(part->listing);
    const struct source_file *first = files->count ? files->items[0] : NULL;
    if (source->userdb || !first || !folder_is_user_database(first->path) ||
        (first->named && store_is_compressed(first->real)))
        return true;
    source->userdb = strdup(path);
    return allocated(source->userdb, err);
}

static bool add_path(struct source *source, const char *path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, err);
    return real && check_part(path, real, status.st_mode, err) &&
           add_listing(source, path, NULL, S_ISDIR(status.st_mode) ? LISTING_STORES : LISTING_FILE,
                       err) &&
           offer_userdb(source, path, err);
}

/*
 * Without HOME, MIOpen's cache is temporary. But mount(8) drops HOME and PATH, which the jobs will
 * have, and so may whatever else started a program whose user has only the usual cache.
 */
static bool ask_model(struct model *model, struct error *err)
{
    if (!model_ask(&(struct model_query){0}, model, err))
        return false;
    AUTO_FREE char *home = places_variable("HOME") ? NULL : places_home();
    AUTO_FREE char *usual = home ? path_join(home, ".cache/miopen") : NULL;
    if (!usual || (getenv("PATH") && (access(model->cache, F_OK) == 0 || access(usual, F_OK) != 0)))
        return true;
    model_free(model);
    return model_ask(&(struct model_query){.home = home}, model, err);
}

static bool add_own_cache(struct source *source, struct error *err)
{
    const struct model *model = &source->model;
    const char *version = model->cache_is_exact ? "" : model->version;
    source->userdb = allocated(strdup(model->cache), err);
    /* Anyone's stores may lie in the temporary directory. */
    bool is_shared = strcmp(model->cache, model->temporary) == 0;
    return source->userdb && add_listing(source, model->cache, version,
                                         is_shared ? LISTING_USER_DATABASES : LISTING_STORES, err);
}

static bool add_run_part(struct source *source, const char *path, struct error *err)
{
    if (add_listing(source, path, source->model.version ? "" : NULL, LISTING_USER_DATABASES, err)) {
        ((struct part *)source->parts.items[source->parts.count - 1])->of_run = true;
        return true;
    }
    log_warning("%s", error_message(err).text);
    return err->code != ENOMEM;
}

static bool add_run_userdb(struct source *source, struct error *err)
{
    const struct model *model = &source->model;
    if (!model->run_userdb)
        return true;
    if (model->version && model->adds_version != ANSWER_NO) {
        AUTO_FREE char *versioned = allocated(path_join(model->run_userdb, model->version), err);
        if (!versioned || !add_run_part(source, versioned, err))
            return false;
    }
    return add_run_part(source, model->run_userdb, err);
}

/* MIOPEN_SYSTEM_DB_PATH may well lead into this very mount, to serve MIOpen from it. */
static bool leads_into_mount(const char *path)
{
    struct error err;
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, &err);
    return !real && err.code == EDEADLK;
}

static bool add_auto(struct source *source, struct error *err)
{
    const struct model *model = &source->model;
    if (!ask_model(&source->model, err) || !add_own_cache(source, err) ||
        !add_run_userdb(source, err))
        return false;
    bool given = places_variable("MIOPEN_SYSTEM_DB_PATH") != NULL;
    if (given && leads_into_mount(model->system)) {
        log_info("auto: ignoring MIOPEN_SYSTEM_DB_PATH, which is under the mount point");
        given = false;
    }
    const char *system = given ? model->system : model->installed;
    bool has_run = model->run_userdb && access(model->run_userdb, F_OK) == 0;
    if (!system && !has_run && access(model->cache, F_OK) != 0)
        return fail(
            err, ENOENT,
            "auto: found no MIOpen in /opt/rocm or in a PyTorch wheel, and no cache at %s" REMEDY
            "set ROCM_PATH or MIOPEN_SYSTEM_DB_PATH, or give the stores' paths",
            model->cache);
    log_info("auto: system directory: %s", system ? system : "none found");
    log_info("auto: user cache: %s", model->cache);
    if (has_run)
        log_info("auto: saved by kdb run: %s", model->run_userdb);
    /* Debian's package, for one, has no db directory. */
    if (system && !given && access(system, F_OK) != 0 && errno == ENOENT)
        return add_listing(source, system, NULL, LISTING_STORES, err);
    return !system || add_path(source, system, err);
}

static bool add_libraries(struct source *source, const char *typed, const char *path,
                          struct error *err)
{
    /* A store or a directory may have such a name itself. */
    AUTO_FREE char *whole = allocated(text_format("libs=%s", typed), err);
    AUTO_FREE char *itself = whole && access(whole, F_OK) == 0 ? path_absolute(whole) : NULL;
    if (!whole || itself)
        return itself && add_path(source, itself, err);
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, err);
    return real && check_part(path, real, status.st_mode, err) &&
           (S_ISDIR(status.st_mode) ||
            fail_at(err, ENOTDIR, path, "not a directory" REMEDY "give a file without libs=")) &&
           add_listing(source, path, NULL, LISTING_LIBRARIES, err);
}

static bool add_part(struct source *source, const struct source_part *part, struct error *err)
{
    if (part->kind == SOURCE_AUTO)
        return add_auto(source, err);
    AUTO_FREE char *path = path_absolute(part->path);
    if (!path)
        return fail_errno_at(err, part->path, "cannot tell the working directory");
    if (part->mirror)
        return adopt_listing(source, listing_open_mirror(part->mirror, path, err), LISTING_PACKS,
                             err);
    if (part->kind == SOURCE_LIBS)
        return add_libraries(source, part->path, path, err);
    return part->kind == SOURCE_PACKS ? add_listing(source, path, NULL, LISTING_PACKS, err)
                                      : add_path(source, path, err);
}

struct ranked {
    struct source_file *file;
    size_t rank;
};

static int compare_identity(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    const struct stamp *x = &a->file->stamp, *y = &b->file->stamp;
    if (x->device != y->device)
        return x->device < y->device ? -1 : 1;
    if (x->inode != y->inode)
        return x->inode < y->inode ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* Keeps each file under the first of its names. */
static bool drop_repeats(struct vector *files, struct error *err)
{
    AUTO_FREE struct ranked *sorted = allocated(calloc(files->count + 1, sizeof *sorted), err);
    if (!sorted)
        return false;
    for (size_t i = 0; i < files->count; i++)
        sorted[i] = (struct ranked){files->items[i], i};
    qsort(sorted, files->count, sizeof *sorted, compare_identity);
    for (size_t first = 0, i = 1; i < files->count; i++) {
        if (stamp_same_file(&sorted[first].file->stamp, &sorted[i].file->stamp)) {
            sorted[first].file->named |= sorted[i].file->named;
            files->items[sorted[i].rank] = NULL;
        } else {
            first = i;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i])
            files->items[kept++] = files->items[i];
    files->count = kept;
    return true;
}

static bool gather(struct source *source, struct error *err)
{
    source->files.count = 0;
    for (size_t i = 0; i < source->parts.count; i++) {
        const struct part *part = source->parts.items[i];
        const struct vector *files = listing_files(part->listing);
        /* In /var/tmp, another user may have made the directory since it was chosen. */
        if (part->of_run && files->count && !private_cache_holds(source->model.run_userdb))
            continue;
        for (enum sysdb_rank rank = 0; rank < (part->is_sysdb ? SYSDB_RANKS : 1); rank++) {
            for (size_t j = 0; j < files->count; j++) {
                struct source_file *file = files->items[j];
                if ((!part->is_sysdb || sysdb_rank(file->path, &source->gpus) == rank) &&
                    !vector_add(&source->files, file, err))
                    return false;
            }
        }
    }
    return drop_repeats(&source->files, err);
}

bool source_set_sysdb(struct source *source, const char *directory, struct error *err)
{
    AUTO_FREE char *path = directory ? path_absolute(directory) : NULL;
    bool found = false;
    for (size_t i = 0; path && i < source->parts.count; i++) {
        struct part *part = source->parts.items[i];
        part->is_sysdb |=
            part->kind == LISTING_STORES && strcmp(listing_path(part->listing), path) == 0;
        found |= part->is_sysdb && listing_files(part->listing)->count > 1;
    }
    if (found)
        source->gpus = gpus_find(KFD_TOPOLOGY);
    return !found || gather(source, err);
}

struct source *source_open(const struct source_spec *spec, const char *mountpoint,
                           struct error *err)
{
    resolve_avoid(mountpoint);
    struct source *source = allocated(calloc(1, sizeof *source), err);
    bool ok = source != NULL;
    for (size_t i = 0; ok && i < spec->count; i++)
        ok = add_part(source, &spec->parts[i], err);
    if (ok && gather(source, err) && source_set_sysdb(source, source->model.system, err))
        return source;
    source_close(source);
    return NULL;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    for (size_t i = 0; i < source->parts.count; i++)
        listing_close(((struct part *)source->parts.items[i])->listing);
    vector_free_items(&source->parts);
    vector_free_items(&source->directories);
    vector_free(&source->files);
    free(source->userdb);
    model_free(&source->model);
    free(source);
}

bool source_refresh(struct source *source, bool urgent)
{
    bool changed = source->incomplete;
    int64_t now = clock_steady();
    for (size_t i = 0; i < source->parts.count; i++) {
        struct part *part = source->parts.items[i];
        if (part->networked && !urgent && now < part->due)
            continue;
        if (part->networked)
            part->due = now + interval_jitter(source->interval);
        if (!listing_refresh(part->listing, urgent))
            continue;
        changed = true;
        /* Its filesystem may have been mounted only now. */
        if (part->kind == LISTING_PACKS && !part->networked)
            schedule_polls(source, part);
    }
    struct error err;
    source->incomplete = changed && !gather(source, &err);
    return changed;
}

const struct vector *source_files(const struct source *source)
{
    return &source->files;
}

uint64_t source_digest_files(const struct vector *files, uint64_t seed)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        seed = digest_of(span_of(file->path), seed);
        seed = file->replaceable ? stamp_digest(&file->stamp, seed)
                                 : stamp_digest_settled(file->real, &file->stamp, seed);
    }
    return seed;
}

const struct vector *source_directories(const struct source *source)
{
    return &source->directories;
}

const char *source_default_userdb(const struct source *source)
{
    return source->userdb;
}

const struct model *source_model(const struct source *source)
{
    return source->model.cache ? &source->model : NULL;
}

static struct store *open_store(const struct source_file *file, enum store_access access,
                                struct error *err)
{
    AUTO_FREE char *remote = file->mirrored ? allocated(path_directory(file->path), err) : NULL;
    struct store *store = !file->mirrored ? store_open(file->real, access, err)
                          : remote        ? stub_open(file->real, remote, err)
                                          : NULL;
    if (!store && err->cause == CAUSE_COMPRESSED)
        store = unpack_open(file->real, err);
    if (store)
        return store;
    if (err->cause == CAUSE_NOT_SQLITE && tuning_probe(file->real))
        (void)fail_because(err, CAUSE_TUNING, EINVAL,
                           "MIOpen's find or tuning records, which hold no kernels" REMEDY
                           "'kdb tuning' lists them");
    /* Name the file as the user knows it, and not its target or its unpacked copy. */
    err->path[0] = '\0';
    error_at(err, file->path);
    return NULL;
}

struct store *source_open_store(const struct source_file *file, struct error *err)
{
    /* Its shared memory must not be mapped from two machines. */
    bool shared = (folder_is_user_database(file->path) || folder_is_user_database(file->real)) &&
                  !filesystem_network_kind(file->real);
    return open_store(file, shared ? STORE_SHARED : STORE_FROZEN, err);
}

struct store *source_open_frozen(const struct source_file *file, struct error *err)
{
    return open_store(file, STORE_FROZEN, err);
}
