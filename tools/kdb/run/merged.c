#include "kdb/run/merged.h"

#include "base/digest_set.h"
#include "base/directory.h"
#include "base/text.h"
#include "export/miopen.h"
#include "kdb/run/census.h"
#include "source/sysdb.h"
#include "store/formats/miopen_check.h"

#include <fcntl.h>
#include <stdio.h>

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
        /* An md5 lies behind its blob, so a large database's stamp stands for those. */
        const struct kernel_origin origin = kernel_origin(kernels->items[i]);
        const struct stamp *file = store_stamp(origin.store);
        uint64_t fingerprint = stamp_digest(file, (uint64_t)origin.id);
        if ((file->size <= (off_t)CENSUS_LARGE || store_traits(origin.store)->immutable ||
             store_is_shared(origin.store)) &&
            !kernel_fingerprint(catalog, kernels->items[i], &fingerprint, err) &&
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

/* A file that was cut or changed since would end each job. */
static bool is_current(struct digest_set *now, const char *record, const char *path)
{
    AUTO(digest_set_free) struct digest_set before = {0};
    return digest_set_recall(&before, record, stamp_digest_copy(AT_FDCWD, path)) &&
           digest_set_equal(&before, now) && access(path, R_OK) == 0;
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

char *merged_find(const struct run_config *config, struct catalog *catalog, const char *arch,
                  const struct vector *kernels, struct error *err)
{
    const struct kernel_origin first = kernel_origin(kernels->items[0]);
    bool is_one = first.store == kernel_origin(kernels->items[kernels->count - 1]).store &&
                  store_is_plain(first.store);
    struct target gpu = {.cu = gpus_cu_count(&config->model.gpus, arch)};
    snprintf(gpu.arch, sizeof gpu.arch, "%s", arch);
    if (is_one && sysdb_is_bare_store(config->sysdb, first.path, first.store, &gpu,
                                      config->model.tries_bare_arch == ANSWER_NO))
        return allocated(strdup(store_path(first.store)), err);
    AUTO(digest_set_free) struct digest_set now = {0};
    AUTO_FREE char *path = allocated(text_format("%s/%s.kdb", config->files, arch), err);
    AUTO_FREE char *merged = allocated(text_format("%s/%s.merged", config->files, arch), err);
    AUTO_FREE char *linked = allocated(text_format("%s/%s.linked", config->files, arch), err);
    AUTO_CLOSE int files = path && merged && linked ? directory_open(config->files, true, err) : -1;
    if (files < 0 || !take_fingerprints(catalog, kernels, &now, err))
        return NULL;
    if (is_current(&now, merged, path))
        return STEAL(path);
    if (is_one && (is_recorded(&now, linked) || miopen_accepts(catalog, kernels))) {
        digest_set_save(&now, linked);
        return allocated(strdup(store_path(first.store)), err);
    }
    safe_unlink(merged);
    if (!write_store(catalog, kernels, files, path, err))
        return NULL;
    digest_set_keep(&now, merged, stamp_digest_copy(AT_FDCWD, path));
    return STEAL(path);
}
