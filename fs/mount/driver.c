#include "mount/driver.h"

#include "base/log.h"
#include "catalog/catalog.h"
#include "mount/daemon.h"
#include "mount/mountpoint.h"
#include "mount/rights.h"
#include "mount/serve.h"

#include <malloc.h>
#include <sys/mount.h>

static bool serve_catalog(struct catalog *catalog, const struct options *options,
                          const char *mountpoint, struct error *err)
{
    unsigned long flags = options->flags;
    if (!catalog_is_writable(catalog) && !(flags & MS_RDONLY)) {
        log_info("%s is read-only, as there is no user database; mount with -o userdb=DIR to write",
                 options->mountpoint);
        flags |= MS_RDONLY;
    }
    /* All paths are absolute by now, and the working directory should not keep its mount busy. */
    if (chdir("/") != 0)
        return fail_errno(err, "cannot change to /");
    int stop_fd = daemon_catch_signals(err);
    struct tree_config config = {.uid = options->uid,
                                 .gid = options->gid,
                                 .umask = options->umask,
                                 .has_umask = options->has_umask,
                                 .shared = options->allow_other};
    struct tree *tree = stop_fd >= 0 ? tree_new(catalog, &config, err) : NULL;
    if (!tree)
        return false;
    bool ok = serve(tree, options, flags, mountpoint, stop_fd, err);
    tree_free(tree);
    return ok;
}

bool driver_run(const struct options *options, struct error *err)
{
    if (!daemon_prepare(options->foreground, options->ready_fd, err))
        return false;
    AUTO_FREE char *mountpoint = mountpoint_resolve(options->mountpoint, err);
    if (!mountpoint || !rights_check(options, mountpoint, err))
        return false;
    if (!options->foreground && !daemon_fork(err))
        return false;
    if (options->quiet)
        log_hide(LOG_CLASS_LAYOUT);
    /* Any thread may free what another made, and each malloc arena would keep its own peak. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TOP_PAD, MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    if (!source_spec_parse(&spec, options->source, err))
        return false;
    struct catalog_config config = {
        .spec = &spec,
        .userdb = options->userdb,
        .sysdb = options->sysdb,
        .mountpoint = mountpoint,
        .cu = options->cu,
        .cache_size = options->has_cache_size ? options->cache_size : CATALOG_DEFAULT_CACHE_SIZE,
        .shared = options->allow_other,
        .read_only = options->flags & MS_RDONLY,
    };
    struct catalog *catalog = catalog_open(&config, err);
    if (!catalog)
        return false;
    bool ok = serve_catalog(catalog, options, mountpoint, err);
    catalog_close(catalog);
    return ok;
}
