#include "kdb/run/identity.h"

#include "base/cleanup.h"
#include "base/executable.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "preload/audit.h"
#include "source/folder.h"

#include <linux/limits.h>

bool identity_check_tag(const char *tag, struct error *err)
{
    bool plain = tag[0] != '.' && strlen(tag) <= NAME_MAX && !folder_is_user_database(tag);
    for (const char *at = tag; *at; at++)
        plain &= *at != '/' && !text_is_control(*at);
    return plain ||
           fail(err, EINVAL,
                "--tag %.200s: a tag names one directory, so it has at most %d bytes, no '/' "
                "or control character, no '.' at the start and no '.ukdb' at the end",
                tag, NAME_MAX);
}

static bool is_directory(const char *path)
{
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

#define CACHE_VARIABLE "MIOPEN_CUSTOM_CACHE_DIR"

bool identity_is_outers(const struct run_config *config)
{
    const char *build = places_variable(AUDIT_BUILD), *ours = config->model.identity;
    return build && ours ? strcmp(build, ours) == 0 : !ours;
}

/* An outer run has put its userdb in the place of the user's own cache. */
static bool look_outside(struct run_config *config, struct error *err)
{
    const char *given = places_variable(AUDIT_GIVEN CACHE_VARIABLE);
    const char *bare = places_variable(AUDIT_BARE CACHE_VARIABLE);
    if (!config->library || !given || !audit_equal(getenv(CACHE_VARIABLE), given))
        return true;
    AUTO_FREE char *setting = allocated(text_format(CACHE_VARIABLE "=%s", bare ? bare : ""), err);
    char *const command[] = {(char[]){"env"}, setting, (char[]){"true"}, NULL};
    return setting &&
           model_ask(&(struct model_query){.command = command, .library = config->library},
                     &config->outside, err);
}

bool identity_find(struct run_config *config, char *const *command, const char *library,
                   struct error *err)
{
    struct model *model = &config->model;
    model_free(model);
    model_free(&config->outside);
    *model = config->outside = (struct model){0};
    if (!model_ask(&(struct model_query){.command = command, .library = library}, model, err)) {
        if (library)
            error_remedy(err, "give --miopen the libMIOpen.so that the command loads");
        return false;
    }
    config->library = model->library;
    config->identity = config->tag ? config->tag : model->identity;
    config->version = model->library ? model->version : NULL;
    config->sysdb = is_directory(model->system)      ? model->system
                    : is_directory(model->installed) ? model->installed
                                                     : NULL;
    config->embedded = model->build == BUILD_EMBEDDED || model->build == BUILD_NO_CACHE;
    config->hookable = model->can_attach;
    return look_outside(config, err);
}

bool identity_has_count(const struct run_config *config)
{
    const struct gpus *gpus = &config->model.gpus;
    for (size_t i = 0; i < gpus->count; i++)
        if (!gpus->list[i].target.cu)
            return false;
    return gpus->count || gpus->fixed;
}

bool identity_keeps_kernels(const struct run_config *config)
{
    return !config->model.cache_disabled && config->model.build != BUILD_FILE_CACHE &&
           (config->embedded ? config->hookable : !strchr(config->userdb, '~'));
}

void identity_warn(const struct run_config *config, bool as_files)
{
    const struct model *model = &config->model;
    if (model->cache_disabled)
        log_warning("MIOPEN_DISABLE_CACHE is set, so MIOpen compiles every kernel and saves none; "
                    "unset it");
    if (model->forced_search)
        log_warning("%s is set, so " FORCED_SEARCH, model->forced_search);
    if (!config->embedded && strchr(config->userdb, '~'))
        log_warning(
            "%s: MIOpen puts HOME in the place of each '~', and so will save elsewhere; give "
            "--userdb a path without one",
            config->userdb);
    if (config->embedded && !config->hookable)
        log_warning("%s: %s that hides its cache functions; no kernel can be served to it or saved "
                    "from it",
                    config->library,
                    model->build == BUILD_EMBEDDED ? "an embedded build" : "a build with no cache");
    if (model->build == BUILD_FILE_CACHE)
        log_warning("%s: a build that keeps each kernel in a file; those are kept in the userdb, "
                    "but it reads no store, and nothing is shared",
                    config->library);
    else if (as_files && !config->embedded && config->version &&
             strverscmp(config->version, "2.21") < 0 && !identity_has_count(config))
        log_warning("cannot learn the GPU's CU count, and MIOpen %s opens only a store with that "
                    "count in its name; set MIOPEN_DEVICE_CU to it",
                    config->version);
}

char *identity_own_file(const char *name, const char *places)
{
    AUTO_FREE char *directory = executable_own_directory();
    AUTO_FREE char *beside = directory ? path_join(directory, name) : NULL;
    if (!beside || access(beside, F_OK) == 0)
        return STEAL(beside);
    AUTO_FREE char *pattern = places ? text_format("/%s/%s", places, name) : NULL;
    return pattern ? places_match(span_of(directory), pattern) : NULL;
}
