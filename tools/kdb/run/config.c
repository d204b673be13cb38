#include "kdb/run/config.h"

#include "base/cleanup.h"

void run_config_free(struct run_config *config)
{
    char *const strings[] = {config->userdb, config->databases, config->expected, config->state,
                             config->files,  config->shared,    config->packs,    config->tuning,
                             config->rocfft, config->mirror,    config->enclosing};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free(strings[i]);
    vector_free_items(&config->caches);
    model_free(&config->model);
    model_free(&config->outside);
}

const char *run_config_stores(const struct run_config *config)
{
    return config->given_source ? config->given_source : config->sysdb;
}

bool run_config_add_stores(const struct run_config *config, bool packs, struct source_spec *source,
                           struct error *err)
{
    /* SOURCE cannot be empty, and the userdb is served in any case. */
    const char *path = config->sysdb || source->count ? config->sysdb : config->databases;
    if (config->given_source ? !source_spec_parse(source, config->given_source, err)
                             : path && !source_spec_add(source, SOURCE_PATH, path, err))
        return false;
    return !packs || (source_spec_add(source, SOURCE_PACKS, config->packs, err) &&
                      source_spec_set_mirror(source, config->mirror, err));
}
