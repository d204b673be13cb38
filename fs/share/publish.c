#include "share/publish.h"

#include "base/path.h"
#include "export/pack.h"
#include "share/usage.h"
#include "share/withdrawn.h"
#include "source/folder.h"

#define PACK_KERNELS_MAX 2000 /* so that a publisher that is cut short keeps most of its work */
#define ATTEMPTS 4

/* `versioned` is the catalog's user directory. MIOpen's own cache may lie elsewhere in the userdb.
 */
static bool is_users(const struct publication *publication, const char *versioned,
                     const struct kernel *kernel)
{
    const char *store = kernel_origin(kernel).path;
    return kernel_state(kernel) != ROW_LIVE ||
           ((path_is_in(store, publication->userdb) || path_is_in(store, versioned)) &&
            folder_is_user_database(store));
}

/* Adds the kernels whose key no store but the user's has. */
static bool choose(const struct publication *publication, const struct kernels *all,
                   const struct withdrawals *withdrawn, struct vector *chosen, struct error *err)
{
    AUTO_FREE char *versioned = catalog_user_directory(all->catalog);
    for (size_t i = 0; i < all->list.count; i++) {
        struct kernel *kernel = all->list.items[i];
        AUTO_KERNELS struct kernels hidden = {0};
        bool alone = is_users(publication, versioned, kernel);
        if (alone && !query_beneath(all->catalog, kernel, &hidden, err))
            return false;
        for (size_t k = 0; alone && k < hidden.list.count; k++)
            alone = is_users(publication, versioned, hidden.list.items[k]);
        if (alone && !withdrawals_filter(withdrawn, kernel, chosen, err))
            return false;
    }
    return true;
}

static bool write_pack(const struct outlet *outlet, struct catalog *catalog,
                       const struct vector *kernels, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    if (!share_dir_make(&dir, outlet->directory, err))
        return false;
    AUTO_FREE char *path = share_dir_name(&dir, NULL, ".kdbz", err);
    const struct newfile_place place = {dir.fd, path, dir.rights};
    struct exporter exporter = {.catalog = catalog, .policy = EXPORT_SALVAGE};
    /* If nothing was left out, ENODATA is the filesystem's. */
    if (!path || !export_pack(&exporter, kernels, place, SHARE_QUICK_LEVEL, err))
        return err->code == ENODATA && exporter.left_out > 0;
    *outlet->published += exporter.written;
    share_dir_touch(&dir);
    return vector_adopt(outlet->names, strdup(path_base(path)), err);
}

bool share_write_packs(const struct outlet *outlet, struct catalog *catalog,
                       const struct vector *kernels, struct error *err)
{
    AUTO(vector_free) struct vector wanted = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    bool was_pruned = kernels->count && !digest_set_is_empty(outlet->offered) &&
                      usage_was_pruned(outlet->directory);
    for (size_t i = 0; i < kernels->count; i++) {
        struct store_key key;
        if (was_pruned && !kernel_key(catalog, kernels->items[i], &key, &scratch, err))
            return false;
        if (!(was_pruned && digest_set_has(outlet->offered, outlet->digest(&key))) &&
            !vector_add(&wanted, kernels->items[i], err))
            return false;
    }
    for (size_t at = 0; at < wanted.count; at += PACK_KERNELS_MAX) {
        size_t count = wanted.count - at < PACK_KERNELS_MAX ? wanted.count - at : PACK_KERNELS_MAX;
        if (!write_pack(outlet, catalog, &(struct vector){wanted.items + at, count, 0}, err))
            return false;
    }
    return true;
}

static bool publish_arch(const struct publication *publication, struct catalog *catalog,
                         const char *arch, const struct withdrawals *withdrawn, struct error *err)
{
    AUTO_KERNELS struct kernels all = {0};
    AUTO(vector_free) struct vector chosen = {0};
    if (!query_kernels(catalog, QUERY_MIOPEN, arch, &all, err))
        return false;
    kernels_sort_by_store(&all);
    return choose(publication, &all, withdrawn, &chosen, err) &&
           share_write_packs(&publication->outlet, catalog, &chosen, err);
}

static bool publish_all(const struct publication *publication, struct error *err)
{
    const struct catalog_config config = {
        .spec = publication->source, .userdb = publication->databases, .read_only = true};
    AUTO(cleanup_catalog) struct catalog *catalog = catalog_open(&config, err);
    AUTO(vector_free) struct vector archs = {0};
    if (!catalog || !query_archs(catalog, &archs, err))
        return false;
    if (!publication->is_allowed(publication->context))
        return refuse(err, ECANCELED);
    /* After the packs: a kernel is listed as withdrawn before it leaves them. */
    AUTO(withdrawals_free) struct withdrawals withdrawn = {0};
    if (!withdrawals_read_in(&withdrawn, publication->outlet.directory, err))
        return false;
    for (size_t i = 0; i < archs.count; i++)
        if (!publish_arch(publication, catalog, archs.items[i], &withdrawn, err))
            return false;
    return true;
}

bool share_publish(const struct publication *publication, struct error *err)
{
    /* MIOpen may write a database while a snapshot of it is read. */
    for (int attempt = 1; !publish_all(publication, err); attempt++)
        if (attempt == ATTEMPTS || (err->code != ESTALE && err->code != EBUSY))
            return false;
    return true;
}
