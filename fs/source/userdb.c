#include "source/userdb.h"

#include "base/directory.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/kfd.h"
#include "source/folder.h"
#include "source/listing.h"

#include <fcntl.h>

#define EXTENSION ".ukdb"

struct userdb {
    struct file_listing *listing;
    char *parent; /* of the only file; NULL for a directory */
};

static bool check_file(const char *path, const char *real, mode_t mode, struct error *err)
{
    if (mode != 0 && !S_ISREG(mode))
        return fail_at(err, EINVAL, path,
                       "is not a regular file" REMEDY "give userdb= a directory or a " EXTENSION
                       " file");
    return resolve_check_sidecars(real, err);
}

static bool start(struct userdb *userdb, const char *path, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_WRITING, &status, err);
    if (!real)
        return false;
    bool file = status.st_mode ? !S_ISDIR(status.st_mode) : folder_is_user_database(path);
    if (file && !(check_file(path, real, status.st_mode, err) &&
                  (userdb->parent = allocated(path_directory(path), err))))
        return false;
    if (!file && status.st_mode == 0 && !directory_make(real, err)) {
        error_remedy(err, "give userdb= a directory that you can write");
        return false;
    }
    const char *network = filesystem_network_kind(real);
    if (network)
        log_warning("%s: a user database on %s is unsafe: its write-ahead log is coordinated "
                    "through shared memory, so use from two machines corrupts it; put userdb on "
                    "a local disk",
                    path, network);
    userdb->listing =
        listing_open(path, file ? LISTING_FILE : LISTING_USER_DATABASES, FOR_WRITING, err);
    return userdb->listing != NULL;
}

struct userdb *userdb_open(const char *path, const char *mountpoint, struct error *err)
{
    resolve_avoid(mountpoint);
    if (!path[0])
        return fail_null(err, EINVAL,
                         "userdb is empty" REMEDY "give a directory or a " EXTENSION " file");
    AUTO_FREE char *absolute = path_absolute(path);
    if (!absolute)
        error_set_errno(err, path, "cannot tell the working directory");
    struct userdb *userdb = absolute ? allocated(calloc(1, sizeof *userdb), err) : NULL;
    if (userdb && start(userdb, absolute, err))
        return userdb;
    userdb_close(userdb);
    return NULL;
}

void userdb_close(struct userdb *userdb)
{
    if (!userdb)
        return;
    listing_close(userdb->listing);
    free(userdb->parent);
    free(userdb);
}

bool userdb_refresh(struct userdb *userdb)
{
    return listing_refresh(userdb->listing, false);
}

const struct vector *userdb_files(const struct userdb *userdb)
{
    return listing_files(userdb->listing);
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
static unsigned newest_count(const struct userdb *userdb, const char *arch)
{
    const struct vector *files = userdb_files(userdb);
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
    target->cu = newest_count(userdb, target->arch);
    if (target->cu)
        return CU_EXISTING_FILE;
    target->cu = kfd_cu_count(KFD_TOPOLOGY, target->arch);
    if (target->cu)
        return CU_GPU;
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
