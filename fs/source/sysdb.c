#include "source/sysdb.h"

#include "base/directory.h"
#include "base/path.h"
#include "base/resolve.h"
#include "object/xnack.h"
#include "store/formats/miopen_check.h"

#include <dirent.h>
#include <fcntl.h>

/* Also the files beside a store: to open and close one of those would drop SQLite's locks. */
static bool belongs_to_a_store(const char *name)
{
    return strcasestr(name, ".kdb") || strcasestr(name, ".ukdb");
}

static bool parse_name(const char *path, struct target *target)
{
    struct span name = span_of(path_base(path));
    return span_ends(name, ".kdb") &&
           target_parse(span_head(name, name.size - strlen(".kdb")), target);
}

enum sysdb_rank sysdb_rank(const char *path, const struct gpus *gpus)
{
    struct target target;
    if (!parse_name(path, &target))
        return SYSDB_UNOPENED;
    unsigned cu = gpus_cu_count(gpus, target.arch);
    return !target.cu ? SYSDB_BARE : !cu || cu == target.cu ? SYSDB_COUNTED : SYSDB_UNOPENED;
}

bool sysdb_is_bare_store(const char *directory, const char *path, const struct store *store,
                         const struct target *gpu, bool needs_count)
{
    struct target target;
    return path_is_in(path, directory) && parse_name(path, &target) &&
           strcmp(target.arch, gpu->arch) == 0 &&
           (target.cu ? target.cu == gpu->cu : !needs_count) &&
           xnack_of_arch(gpu->arch) != XNACK_ON && store_is_plain(store);
}

static bool add_directory(struct vector *directories, const char *path, struct error *err)
{
    AUTO_FREE char *absolute = path_absolute(path);
    if (!absolute)
        return fail_on_path(err, path);
    struct stat status;
    AUTO_FREE char *real = resolve_path(absolute, FOR_READING, &status, err);
    if (real && !S_ISDIR(status.st_mode))
        return fail_at(err, ENOTDIR, path,
                       "not a directory" REMEDY "give MIOpen's share/miopen/db as sysdb");
    return real && vector_adopt(directories, STEAL(absolute), err);
}

bool sysdb_choose(struct vector *directories, const char *given, const struct vector *of_source,
                  struct error *err)
{
    if (given)
        return add_directory(directories, given, err);
    for (size_t i = 0; i < of_source->count; i++)
        if (!add_directory(directories, of_source->items[i], err) && err->code == ENOMEM)
            return false;
    return true;
}

char *sysdb_resolve(const struct vector *directories, enum sysdb_use use, const char *name,
                    struct stamp *stamp, struct error *err)
{
    for (size_t i = 0; i < directories->count && !belongs_to_a_store(name); i++) {
        struct stat status;
        AUTO_FREE char *path = allocated(path_join(directories->items[i], name), err);
        AUTO_FREE char *real = path ? resolve_path(path, FOR_READING, &status, err) : NULL;
        if (!real && err->code == ENOMEM)
            return NULL;
        if (real && !belongs_to_a_store(path_base(real)) &&
            (S_ISREG(status.st_mode) ||
             (use == SYSDB_LINK && S_ISDIR(status.st_mode) && name[0] != '.'))) {
            *stamp = stamp_of(&status);
            return STEAL(real);
        }
    }
    refuse(err, ENOENT);
    return NULL;
}

static bool add_names(const struct vector *directories, enum sysdb_use use, const char *path,
                      struct vector *names, struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(path, FOR_READING, &status, err);
    DIR *directory = real ? opendir(real) : NULL;
    bool ok = true;
    for (const struct dirent *item; ok && directory && (item = readdir(directory));) {
        struct stamp stamp;
        AUTO_FREE char *file = sysdb_resolve(directories, use, item->d_name, &stamp, err);
        ok = !file || vector_adopt(names, strdup(item->d_name), err);
    }
    if (directory)
        closedir(directory);
    return ok;
}

bool sysdb_names(const struct vector *directories, enum sysdb_use use, struct vector *names,
                 struct error *err)
{
    for (size_t i = 0; i < directories->count; i++)
        if (!add_names(directories, use, directories->items[i], names, err))
            return false;
    vector_sort(names, vector_text_order);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        if (kept && strcmp(names->items[kept - 1], names->items[i]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
    return true;
}

bool sysdb_read(const char *path, const struct stamp *stamp, uint64_t offset, size_t size,
                struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT ? refuse(err, ESTALE) : fail_errno_at(err, path, "cannot read it");
    struct stamp now = stamp_of(&status);
    if (!stamp_same_database(&now, stamp))
        return refuse(err, ESTALE);
    return buffer_read_at(out, fd, offset, size) || fail_errno_at(err, path, "cannot read it");
}
