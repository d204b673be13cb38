#include "kdb/run/stores.h"

#include "base/digest_set.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "base/text.h"
#include "export/miopen.h"
#include "kdb/run/userdb.h"
#include "source/sysdb.h"
#include "store/formats/miopen_check.h"

#include <fcntl.h>
#include <stdio.h>

static bool make_link(const char *target, const char *directory, const char *name,
                      const char *extension, struct error *err)
{
    AUTO_FREE char *path = allocated(text_format("%s/%s%s", directory, name, extension), err);
    return path && (symlink(target, path) == 0 || errno == EEXIST || fail_on_path(err, path));
}

static bool link_other_files(struct catalog *catalog, const char *directory, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!sysdb_names(catalog_sysdb(catalog), SYSDB_LINK, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stamp stamp;
        AUTO_FREE char *real =
            sysdb_resolve(catalog_sysdb(catalog), SYSDB_LINK, names.items[i], &stamp, err);
        if (real ? !make_link(real, directory, names.items[i], "", err) : err->code != ENOENT)
            return false;
    }
    return true;
}

/* The CU count of a kernel's database if MIOpen opens that itself, else 0. */
static unsigned own_count(const struct run_config *config, const struct kernel *kernel)
{
    struct kernel_origin origin = kernel_origin(kernel);
    struct target target;
    bool own = origin.user && userdb_is_miopens(config, origin.path) &&
               target_from_file_name(origin.path, &target);
    return own ? target.cu : 0;
}

static bool write_store(struct catalog *catalog, const struct vector *kernels, int directory,
                        const char *path, struct error *err)
{
    const struct newfile_place place = {directory, path, file_rights_inherited(directory)};
    AUTO(cleanup_miopen_writer) struct miopen_writer *writer = miopen_writer_begin(place, err);
    struct exporter exporter = {.catalog = catalog, .policy = EXPORT_INTACT};
    struct miopen_export format = {.writer = writer, .encoding = MIOPEN_AS_STORED};
    return writer && export_miopen(&exporter, kernels, &format, err) &&
           miopen_writer_finish(writer, err);
}

static bool take_fingerprints(struct catalog *catalog, const struct vector *kernels,
                              struct digest_set *set, struct error *err)
{
    digest_set_add(set, RUN_FILES_REVISION);
    for (size_t i = 0; i < kernels->count; i++) {
        uint64_t fingerprint = 0;
        if (!kernel_fingerprint(catalog, kernels->items[i], &fingerprint, err) &&
            err->code != ESTALE && err->code != EBUSY)
            return false;
        digest_set_add(set, fingerprint);
    }
    return true;
}

static bool is_recorded(struct digest_set *now, const char *record)
{
    AUTO(digest_set_free) struct digest_set before = {0};
    digest_set_load(&before, record);
    return digest_set_equal(&before, now);
}

/* Whether MIOpen can read each row as it is stored, and the GPU can load it. */
static bool miopen_accepts(struct catalog *catalog, const struct vector *kernels)
{
    for (size_t i = 0; i < kernels->count; i++) {
        struct error ignored;
        AUTO(blob_free) struct blob blob = {0};
        if (!kernel_fetch(catalog, kernels->items[i], &blob, &ignored) || blob.rejection)
            return false;
    }
    return export_may_link(catalog, kernels);
}

/* The path of a store with these kernels, which are in their stores' order. The caller frees it. */
static char *find_store(const struct run_config *config, struct catalog *catalog, const char *arch,
                        const struct vector *kernels, struct error *err)
{
    AUTO(digest_set_free) struct digest_set now = {0};
    AUTO_FREE char *path = allocated(text_format("%s/%s.kdb", config->files, arch), err);
    AUTO_FREE char *merged = allocated(text_format("%s/%s.merged", config->files, arch), err);
    AUTO_FREE char *linked = allocated(text_format("%s/%s.linked", config->files, arch), err);
    AUTO_CLOSE int files = path && merged && linked ? directory_open(config->files, true, err) : -1;
    if (files < 0 || !take_fingerprints(catalog, kernels, &now, err))
        return NULL;
    struct stat status;
    if (is_recorded(&now, merged) && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        access(path, R_OK) == 0)
        return STEAL(path);
    const struct store *first = kernel_origin(kernels->items[0]).store;
    if (first == kernel_origin(kernels->items[kernels->count - 1]).store && store_is_plain(first) &&
        (is_recorded(&now, linked) || miopen_accepts(catalog, kernels))) {
        digest_set_save(&now, linked);
        return allocated(strdup(store_path(first)), err);
    }
    safe_unlink(merged);
    if (!write_store(catalog, kernels, files, path, err))
        return NULL;
    digest_set_save(&now, merged);
    return STEAL(path);
}

/* Before ROCm 5.7, MIOpen tries only the name with its GPU's count. */
static bool link_count(const char *store, const char *directory, const char *arch, unsigned cu,
                       struct error *err)
{
    struct target target = {.cu = cu};
    snprintf(target.arch, sizeof target.arch, "%s", arch);
    return make_link(store, directory, target_format(&target).text, ".kdb", err);
}

/* Whatever count the GPU turns out to have, it finds a store wherever the bare job would. */
static bool link_system_counts(const char *sysdb, const char *store, const char *directory,
                               const char *arch, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = sysdb ? open(sysdb, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0 && !dirlist_read(fd, sysdb, "gfx*.kdb", &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct target target;
        if (target_from_file_name(names.items[i], &target) && strcmp(target.arch, arch) == 0 &&
            !link_count(store, directory, arch, target.cu, err))
            return false;
    }
    return true;
}

static bool serve_arch(const struct run_config *config, struct catalog *catalog, const char *arch,
                       const char *directory, struct error *err)
{
    AUTO_KERNELS struct kernels all = {0};
    AUTO(vector_free) struct vector kernels = {0};
    if (!query_kernels(catalog, QUERY_MIOPEN, arch, &all, err))
        return false;
    kernels_sort_by_store(&all);
    unsigned user_cu = 0;
    for (size_t i = 0; i < all.list.count; i++) {
        unsigned cu = own_count(config, all.list.items[i]);
        if (cu)
            user_cu = cu;
        else if (!vector_add(&kernels, all.list.items[i], err))
            return false;
    }
    if (kernels.count == 0)
        return true;
    AUTO_FREE char *store = find_store(config, catalog, arch, &kernels, err);
    if (!store)
        return false;
    const struct gpus *gpus = &config->model.gpus;
    for (const struct gpu *gpu = gpus->list; gpu < gpus->list + gpus->count; gpu++)
        if (strcmp(gpu->target.arch, arch) == 0 &&
            !link_count(store, directory, arch, gpu->target.cu, err))
            return false;
    const unsigned counts[] = {0, gpus_cu_count(gpus, arch), query_store_cu(catalog, arch),
                               user_cu};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (!link_count(store, directory, arch, counts[i], err))
            return false;
    return link_system_counts(config->sysdb, store, directory, arch, err);
}

bool stores_serve(const struct run_config *config, struct catalog *catalog, const char *directory,
                  struct error *err)
{
    AUTO(vector_free) struct vector archs = {0};
    if (mkdir(directory, 0700) != 0)
        return fail_on_path(err, directory);
    if (!link_other_files(catalog, directory, err) || !query_archs(catalog, &archs, err))
        return false;
    for (size_t i = 0; i < archs.count; i++)
        if (!serve_arch(config, catalog, archs.items[i], directory, err))
            return false;
    return true;
}
