#include "kdb/run/environment.h"

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/run/identity.h"
#include "miopen/places.h"

#define PRELOAD "libkdbfs-preload.so"

static bool set(struct vector *settings, const char *name, const char *value, struct error *err)
{
    return vector_adopt(settings, value ? text_format("%s=%s", name, value) : strdup(name), err);
}

static bool set_preload(const struct service *service, struct vector *settings, struct error *err)
{
    AUTO_FREE char *library = identity_own_file(PRELOAD, "../lib{,64,/*-linux-gnu}/kdbfs");
    if (!library)
        return fail(err, ENOENT,
                    "an embedded MIOpen needs " PRELOAD
                    ", which is neither beside kdb nor in ../lib/kdbfs from there" REMEDY
                    "run 'make install'");
    /* The loader has no way to quote these. */
    if (strpbrk(library, " :$")) {
        AUTO_FREE char *real = STEAL(library);
        library = path_join(service->supervisor.scratch, PRELOAD);
        if (!library || symlink(real, library) != 0)
            return fail_errno_at(err, real, "cannot link to it");
    }
    const char *others = places_variable("LD_PRELOAD");
    return vector_adopt(
        settings,
        text_format("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ? others : ""), err);
}

bool environment_make(const struct run_config *config, const struct service *service,
                      struct vector *settings, struct error *err)
{
    bool embedded = config->embedded;
    return set(settings, "MIOPEN_SYSTEM_DB_PATH", embedded ? NULL : service->db, err) &&
           set(settings, "MIOPEN_CUSTOM_CACHE_DIR", config->userdb, err) &&
           set(settings, "KDBFS_MOUNT", service->top, err) &&
           (!embedded || set_preload(service, settings, err));
}
