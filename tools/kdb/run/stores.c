/* Without FUSE, for stock builds: a db directory of links, with one real store for each arch. */
#include "kdb/run/run.h"

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "catalog/content.h"
#include "catalog/live.h"
#include "miopen/kfd.h"
#include "source/sysdb.h"
#include "store/formats/miopen_writer.h"
#include "store/sqlite/writer.h"

#include <stdio.h>
#include <sys/stat.h>

static bool make_link(const char *target, const char *directory, const char *name,
                      const char *extension, struct error *err)
{
    AUTO_FREE char *path = allocated(text_format("%s/%s%s", directory, name, extension), err);
    return path && (symlink(target, path) == 0 || errno == EEXIST || fail_errno(err, "%s", path));
}

static bool link_other_files(struct catalog *catalog, const char *directory, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    if (!sysdb_names(catalog_sysdb(catalog), &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        struct stamp stamp;
        AUTO_FREE char *real = sysdb_resolve(catalog_sysdb(catalog), names.items[i], &stamp, err);
        if (real ? !make_link(real, directory, names.items[i], "", err) : err->code != ENOENT)
            return false;
    }
    return true;
}

/*
 * The CU count of a row's database if MIOpen opens that itself, else 0. A build that hides its
 * symbols may be one that looks only in a version directory.
 */
static unsigned own_count(const struct plan *plan, const struct row *row)
{
    struct target target;
    bool own = row_is_user(row) &&
               (plan->hookable || !userdb_is_loose(plan, row_store_path(row))) &&
               target_from_file_name(row_store_path(row), &target);
    return own ? target.cu : 0;
}

/* Checks the row, and keeps its blob as it is where MIOpen can read that. */
static bool fetch_for_miopen(struct catalog *catalog, struct row *row, struct blob *blob,
                             struct error *err)
{
    AUTO_BUFFER struct buffer object = {0};
    if (!row_fetch_object(catalog, row, blob, &object, err))
        return false;
    if (blob->info.hashed && (blob->codec == CODEC_RAW || blob->codec == CODEC_BZIP2))
        return true;
    blob_free(blob);
    return blob_encode(&object, blob, err);
}

static bool write_store(struct catalog *catalog, const struct vector *rows, const char *path,
                        struct error *err)
{
    AUTO(cleanup_export) struct export *export = export_begin(path, err);
    for (size_t i = 0; export && i < rows->count; i++) {
        struct row *row = rows->items[i];
        AUTO(blob_free) struct blob blob = {0};
        AUTO_BUFFER struct buffer name = {0};
        if (!fetch_for_miopen(catalog, row, &blob, err)) {
            if (err->code != EIO && err->code != ESTALE)
                return false;
            log_error(err);
        } else if (!live_name(catalog, row, &name, err) ||
                   !export_add(export, buffer_span(&name), args_text(row->entry->args), &blob,
                               err)) {
            return false;
        }
    }
    return export && export_finish(export, err);
}

static bool take_fingerprints(struct catalog *catalog, const struct vector *rows,
                              struct digest_set *marks, struct error *err)
{
    for (size_t i = 0; i < rows->count; i++) {
        uint64_t fingerprint = 0;
        if (!live_fingerprint(catalog, rows->items[i], &fingerprint, err) && err->code != ESTALE)
            return false;
        digest_set_add(marks, fingerprint);
    }
    return true;
}

static bool is_recorded(struct digest_set *now, const char *record)
{
    AUTO(digest_set_free) struct digest_set before = {0};
    digest_set_load(&before, record);
    return digest_set_equal(&before, now);
}

/* Whether MIOpen can read each row as it is stored. Decoding them all would take minutes. */
static bool miopen_accepts(struct catalog *catalog, const struct vector *rows)
{
    for (size_t i = 0; i < rows->count; i++) {
        struct error ignored;
        AUTO(blob_free) struct blob blob = {0};
        if (!row_fetch(catalog, rows->items[i], &blob, &ignored) || blob.rejection)
            return false;
    }
    return true;
}

/* The path of a store that has these rows, which are in their stores' order. The caller frees it.
 */
static char *find_store(const struct plan *plan, struct catalog *catalog, const struct arch *arch,
                        const struct vector *rows, struct error *err)
{
    AUTO(digest_set_free) struct digest_set now = {0};
    AUTO_FREE char *path = allocated(text_format("%s/%s.kdb", plan->files, arch->name), err);
    AUTO_FREE char *merged = allocated(text_format("%s/%s.merged", plan->files, arch->name), err);
    AUTO_FREE char *linked = allocated(text_format("%s/%s.linked", plan->files, arch->name), err);
    if (!path || !merged || !linked || !path_make_directories(plan->files, err) ||
        !take_fingerprints(catalog, rows, &now, err))
        return NULL;
    if (is_recorded(&now, merged) && access(path, R_OK) == 0)
        return STEAL(path);
    const struct store *first = live_store(rows->items[0]);
    if (first == live_store(rows->items[rows->count - 1]) && store_is_plain(first) &&
        (is_recorded(&now, linked) || miopen_accepts(catalog, rows))) {
        digest_set_save(&now, linked);
        return allocated(strdup(store_path(first)), err);
    }
    unlink(merged);
    if (!write_store(catalog, rows, path, err))
        return NULL;
    digest_set_save(&now, merged);
    return STEAL(path);
}

static bool serve_arch(const struct plan *plan, struct catalog *catalog, const struct arch *arch,
                       const char *directory, struct error *err)
{
    AUTO(live_rows_free) struct live_rows list = {0};
    AUTO(vector_free) struct vector rows = {0};
    if (!live_rows_list(catalog, arch, &list, err))
        return false;
    unsigned user_cu = 0;
    for (size_t i = 0; i < list.rows.count; i++) {
        unsigned cu = own_count(plan, list.rows.items[i]);
        if (cu)
            user_cu = cu;
        else if (!vector_add(&rows, list.rows.items[i], err))
            return false;
    }
    if (rows.count == 0)
        return true;
    AUTO_FREE char *store = find_store(plan, catalog, arch, &rows, err);
    /* Before ROCm 5.7, MIOpen tries only the name with its GPU's count. */
    const unsigned counts[] = {0, kfd_cu_count(KFD_TOPOLOGY, arch->name), arch->store_cu, user_cu};
    for (size_t i = 0; store && i < COUNT_OF(counts); i++) {
        struct target target = {.cu = counts[i]};
        snprintf(target.arch, sizeof target.arch, "%s", arch->name);
        if (!make_link(store, directory, target_format(&target).text, ".kdb", err))
            return false;
    }
    return store != NULL;
}

bool stores_serve(const struct plan *plan, struct catalog *catalog, const char *directory,
                  struct error *err)
{
    AUTO(vector_free) struct vector archs = {0};
    if (mkdir(directory, 0700) != 0)
        return fail_errno(err, "%s", directory);
    if (!link_other_files(catalog, directory, err) || !live_archs(catalog, &archs, err))
        return false;
    for (size_t i = 0; i < archs.count; i++)
        if (!serve_arch(plan, catalog, archs.items[i], directory, err))
            return false;
    return true;
}
