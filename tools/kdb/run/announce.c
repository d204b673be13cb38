#include "kdb/run/announce.h"

#include "base/buffer.h"
#include "base/log.h"
#include "kdb/run/identity.h"

void announce(const struct run_config *config, const struct service *service)
{
    const char *stores = run_config_stores(config);
    AUTO_BUFFER struct buffer line = {0};
    static const char *const builds[] = {[BUILD_STOCK] = "stock",
                                         [BUILD_EMBEDDED] = "embedded",
                                         [BUILD_FILE_CACHE] = "file-cache",
                                         [BUILD_NO_CACHE] = "cacheless"};
    if (config->library)
        buffer_printf(&line, "%s build %s", builds[config->model.build], config->library);
    else
        buffer_add_text(&line,
                        "found no libMIOpen.so (--miopen names it), so assuming a stock build");
    buffer_printf(&line, "; source %s; userdb %s; ", stores ? stores : "none", config->userdb);
    for (size_t i = 0; i < config->caches.count; i++)
        buffer_printf(&line, "cache %s; ", (const char *)config->caches.items[i]);
    buffer_printf(&line, "tuning %s", config->tuning);
    if (config->tuning_trouble)
        buffer_printf(&line, " (%s %s)",
                      config->model.tuning_is_diverted ? "the home" : config->model.tuning,
                      config->tuning_trouble);
    buffer_add_text(&line, "; ");
    if (config->packs)
        buffer_printf(&line, "shared %s%s; ", config->packs,
                      config->shared_read_only ? " (read-only)" : "");
    if (service->mounted)
        buffer_printf(&line, "mounted on %s", service->top);
    else
        buffer_printf(&line, "serving real files (%s)", service->why_not.reason);
    if (!service->mounted && !identity_has_count(config))
        buffer_add_text(&line, "; the GPU's CU count is unknown (MIOPEN_DEVICE_CU gives it)");
    log_info("%s", buffer_span(&line).data);
    identity_warn(config, !service->mounted);
}
