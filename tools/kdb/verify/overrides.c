#include "kdb/verify/overrides.h"

#include "base/log.h"
#include "catalog/query.h"
#include "object/replacement.h"

static bool verify_kernel(struct catalog *catalog, struct kernel *kernel, struct report *report,
                          struct error *err)
{
    AUTO_KERNELS struct kernels beneath = {0};
    AUTO(loaded_kernel_free) struct loaded_kernel own = {0}, old = {0};
    struct kernel_origin origin = kernel_origin(kernel);
    struct kernel *original =
        origin.changeable ? query_original(catalog, kernel, &beneath, err) : NULL;
    const char *arch = kernel_arch(kernel);
    struct error why;
    if (!original || original == kernel || !kernel_load(catalog, kernel, &own, &why) ||
        !kernel_load(catalog, original, &old, &why))
        return true;
    struct span object = buffer_span(&own.object);
    if (object_flaw(object, arch, &(struct gpu_name){0}) != FLAW_NONE ||
        !replacement_check(object, (struct span){0}, arch, &why) ||
        replacement_check(object, buffer_span(&old.object), arch, &why))
        return true;
    AUTO_BUFFER struct buffer path = {0};
    kernel_path(kernel, &path);
    report_add(report,
               (struct finding){EFFECT_LOADS, origin.path, why.reason, path.data, .id = origin.id});
    return buffer_ok(&path, err);
}

bool verify_overrides(const struct source_spec *spec, struct report *report, struct error *err)
{
    /* Whatever it would say of the stores has been reported. */
    log_hide(LOG_CLASS_GENERAL);
    log_hide(LOG_CLASS_LAYOUT);
    const struct catalog_config config = {.spec = spec, .read_only = true, .salvage = true};
    AUTO(cleanup_catalog) struct catalog *catalog = catalog_open(&config, err);
    if (!catalog)
        return err->code != ENOMEM;
    AUTO_KERNELS struct kernels kernels = {0};
    bool verified = query_kernels(catalog, QUERY_MIOPEN, NULL, &kernels, err);
    kernels_sort_by_store(&kernels);
    for (size_t i = 0; verified && i < kernels.list.count; i++)
        verified = verify_kernel(catalog, kernels.list.items[i], report, err);
    return verified;
}
