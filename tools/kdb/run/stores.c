#include "kdb/run/stores.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/digest_set.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/run/census.h"
#include "kdb/run/merged.h"
#include "source/source.h"
#include "source/sysdb.h"

#include <fcntl.h>
#include <stdio.h>

static bool make_link(const char *target, int directory, const char *name, const char *extension,
                      struct error *err)
{
    AUTO_FREE char *whole = allocated(text_format("%s%s", name, extension), err);
    return whole && (symlinkat(target, directory, whole) == 0 || errno == EEXIST ||
                     fail_errno_at(err, target, "cannot link to it"));
}

static bool link_other_files(const struct vector *sysdb, int directory, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!sysdb_names(sysdb, SYSDB_LINK, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stamp stamp;
        AUTO_FREE char *real = sysdb_resolve(sysdb, SYSDB_LINK, names.items[i], &stamp, err);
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

/* Before ROCm 5.7, MIOpen tries only the name with its GPU's count. */
static bool link_count(const char *store, int directory, const char *arch, unsigned cu,
                       struct error *err)
{
    struct target target = {.cu = cu};
    snprintf(target.arch, sizeof target.arch, "%s", arch);
    return make_link(store, directory, target_format(&target).text, ".kdb", err);
}

/* Whatever count the GPU turns out to have, it finds a store wherever the bare job would. */
static bool link_system_counts(const char *sysdb, const char *store, int directory,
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
                       int directory, struct error *err)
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
    AUTO_FREE char *store = merged_find(config, catalog, arch, &kernels, err);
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

static int list_links(const struct stores *stores, struct vector *names, struct error *err)
{
    AUTO_CLOSE int fd = directory_open(stores->links, true, err);
    return fd >= 0 && dirlist_read(fd, stores->links, "*.kdb", names, err) ? steal_fd(&fd) : -1;
}

/* Of the inputs, the links and the stores that they lead to. */
static uint64_t digest_state(const struct stores *stores)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = list_links(stores, &names, &ignored);
    uint64_t digest = stores->inputs + (fd < 0 ? (uint64_t)clock_wall() : 0);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status = {0};
        fstatat(fd, names.items[i], &status, 0);
        const struct stamp stamp = stamp_of(&status);
        digest = stamp_digest(&stamp, digest_of(span_of(names.items[i]), digest));
    }
    return digest;
}

static uint64_t digest_settings(const struct run_config *config)
{
    const struct gpus *gpus = &config->model.gpus;
    AUTO_FREE char *opened = userdb_miopens_directory(config);
    struct stamp sysdb = {0};
    if (config->sysdb)
        stamp_take(config->sysdb, &sysdb);
    const unsigned numbers[] = {RUN_FILES_REVISION, gpus->fixed, geteuid()};
    uint64_t digest =
        DIGEST_OF_VALUE(numbers, digest_of(span_of(opened ? opened : ""), stamp_of_boot()));
    for (size_t i = 0; i < gpus->count; i++)
        digest = digest_of(span_of(target_format(&gpus->list[i].target).text), digest);
    return stamp_digest(&sysdb, digest);
}

bool stores_survey(struct stores *stores, const struct run_config *config,
                   const struct source_spec *source, struct error *err)
{
    *stores = (struct stores){config, path_join(config->files, "links"),
                              .record = path_join(config->files, "links.made")};
    AUTO(vector_free_items) struct vector databases = {0};
    if (!allocated(stores->links, err) || !allocated(stores->record, err) ||
        !userdb_list(config, &databases, err))
        return false;
    /* The catalog says what is wrong with them. */
    log_hide(LOG_CLASS_GENERAL);
    struct source *files = source_open(source, NULL, err);
    log_show(LOG_CLASS_GENERAL);
    bool listed =
        files && sysdb_choose(&stores->sysdb, config->sysdb, source_directories(files), err);
    if (listed)
        stores->inputs = source_digest_files(source_files(files),
                                             census_stamp(&databases) + digest_settings(config));
    source_close(files);
    AUTO(digest_set_free) struct digest_set nothing = {0};
    stores->current = listed && digest_set_recall(&nothing, stores->record, digest_state(stores));
    return listed;
}

bool stores_update(const struct stores *stores, struct catalog *catalog, bool complete,
                   struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO(vector_free) struct vector archs = {0};
    AUTO_CLOSE int fd = list_links(stores, &names, err);
    if (fd < 0 || !query_archs(catalog, &archs, err))
        return false;
    safe_unlink(stores->record);
    for (size_t i = 0; i < names.count; i++)
        unlinkat(fd, names.items[i], 0);
    for (size_t i = 0; i < archs.count; i++)
        if (!serve_arch(stores->config, catalog, archs.items[i], fd, err))
            return false;
    /* Each run is to warn of a faulty store. */
    AUTO_BUFFER struct buffer faulty = {0};
    AUTO(digest_set_free) struct digest_set nothing = {0};
    if (complete && !query_totals(catalog, &faulty).faulty)
        digest_set_keep(&nothing, stores->record, digest_state(stores));
    return true;
}

bool stores_serve(const struct stores *stores, const char *directory, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int links = list_links(stores, &names, err);
    AUTO_CLOSE int fd =
        links >= 0 && mkdir(directory, 0700) == 0 ? open(directory, O_PATH | O_CLOEXEC) : -1;
    if (fd < 0)
        return links >= 0 && fail_on_path(err, directory);
    for (size_t i = 0; i < names.count; i++) {
        char target[PATH_MAX] = "";
        if (readlinkat(links, names.items[i], target, sizeof target - 1) > 0 &&
            !make_link(target, fd, names.items[i], "", err))
            return false;
    }
    return link_other_files(&stores->sysdb, fd, err);
}

void stores_free(struct stores *stores)
{
    free(stores->links);
    free(stores->record);
    vector_free_items(&stores->sysdb);
}
