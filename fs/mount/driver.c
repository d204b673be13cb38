#include "mount/driver.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/catalog.h"
#include "mount/daemon.h"
#include "mount/mountpoint.h"
#include "mount/rights.h"
#include "mount/serve.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mount.h>

/* mount(2) refuses a source as long as PATH_MAX, and SOURCE may list any number of stores. */
#define FSNAME_MAX 1024

struct driver {
    const struct options *options;
    const char *mountpoint;
    unsigned long flags;
};

__attribute__((format(printf, 2, 0))) static void log_libfuse(enum fuse_log_level level,
                                                              const char *format, va_list values)
{
    struct error message = {.code = EIO};
    vsnprintf(message.reason, sizeof message.reason, format, values);
    if (span_ends(span_of(message.reason), "\n"))
        message.reason[strlen(message.reason) - 1] = '\0';
    if (level <= FUSE_LOG_ERR)
        log_error(&message);
    else if (level == FUSE_LOG_WARNING)
        log_warning("%s", message.reason);
    else
        log_info("%s", message.reason);
}

/* Only what every libfuse from 3.14 takes. Its other atime flags would change nothing here. */
static bool list_fuse_options(const struct driver *driver, char **list)
{
    const struct options *options = driver->options;
    AUTO_FREE char *fsname =
        text_format("fsname=%.*s", FSNAME_MAX, options->fsname ? options->fsname : options->source);
    const char *const items[] = {
        fsname,
        "subtype=kdbfs",
        "nosuid",
        "nodev",
        driver->flags & MS_RDONLY ? "ro" : "rw",
        driver->flags & MS_NOEXEC ? "noexec" : NULL,
        driver->flags & MS_SYNCHRONOUS ? "sync" : NULL,
        driver->flags & MS_DIRSYNC ? "dirsync" : NULL,
        driver->flags & MS_NOATIME ? "noatime" : NULL,
        options->allow_other ? "allow_other" : NULL,
        options->allow_root ? "allow_root" : NULL,
        /* The kernel checks modes, unless that would lock a user out of their own mount. */
        options->default_permissions || getuid() == 0 || getuid() == options->uid
            ? "default_permissions"
            : NULL,
        options->auto_unmount ? "auto_unmount" : NULL,
        options->debug ? "debug" : NULL,
    };
    bool ok = fsname != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(items); i++)
        ok = !items[i] || fuse_opt_add_opt_escaped(list, items[i]) == 0;
    for (size_t i = 0; ok && i < options->labels.count; i++)
        ok = fuse_opt_add_opt_escaped(list, options->labels.items[i]) == 0;
    return ok;
}

static struct server *make_server(const struct driver *driver, struct tree *tree, struct error *err)
{
    AUTO_FREE char *list = NULL;
    AUTO(fuse_opt_free_args) struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    if (!list_fuse_options(driver, &list) || fuse_opt_add_arg(&args, "kdbfs") != 0 ||
        fuse_opt_add_arg(&args, "-o") != 0 || fuse_opt_add_arg(&args, list) != 0)
        return allocated(NULL, err);
    return server_new(tree, &args, err);
}

static bool mount_and_serve(struct driver *driver, struct server *server, struct error *err)
{
    struct fuse_session *session = server_session(server);
    if (fuse_set_signal_handlers(session) != 0)
        return fail_errno(err, "cannot handle signals");
    bool ok = fuse_session_mount(session, driver->mountpoint) == 0 ||
              fail_at(err, EPERM, driver->options->mountpoint,
                      "the system refused the mount" REMEDY "%s", rights_remedy());
    if (ok) {
        daemon_hold_signals(false);
        ok = server_run(server, err);
        /* A second signal must not end the process before the tree has saved its files. */
        daemon_hold_signals(true);
        fuse_session_unmount(session);
    }
    fuse_remove_signal_handlers(session);
    return ok;
}

static bool serve_catalog(struct driver *driver, struct catalog *catalog, struct error *err)
{
    const struct options *options = driver->options;
    if (!catalog_is_writable(catalog) && !(driver->flags & MS_RDONLY)) {
        log_info("%s is read-only, as there is no user database; mount with -o userdb=DIR to write",
                 options->mountpoint);
        driver->flags |= MS_RDONLY;
    }
    /* Every path is absolute by now, and the working directory's filesystem should not stay busy.
     */
    if (chdir("/") != 0)
        return fail_errno(err, "cannot change to /");
    /* Only the main thread can wake libfuse's loop, so no other may take a signal. */
    daemon_hold_signals(true);
    struct tree_config config = {.uid = options->uid, .gid = options->gid};
    struct tree *tree = tree_new(catalog, &config, err);
    if (!tree)
        return false;
    struct server *server = make_server(driver, tree, err);
    bool ok = server && mount_and_serve(driver, server, err);
    if (server)
        server_free(server);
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
    struct driver driver = {.options = options, .mountpoint = mountpoint, .flags = options->flags};
    if (!options->foreground && !daemon_fork(err))
        return false;
    if (options->quiet)
        log_hide(LOG_CLASS_LAYOUT);
    fuse_set_log_func(log_libfuse);
    /* Any thread may free what another made, and each of malloc's arenas would keep its own peak.
     */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TOP_PAD, MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    struct catalog_config config = {
        .source = options->source,
        .userdb = options->userdb,
        .sysdb = options->sysdb,
        .mountpoint = mountpoint,
        .cu = options->cu,
        .cache_size = options->has_cache_size ? options->cache_size : CATALOG_DEFAULT_CACHE_SIZE,
        .read_only = options->flags & MS_RDONLY,
    };
    struct catalog *catalog = catalog_open(&config, err);
    if (!catalog)
        return false;
    bool ok = serve_catalog(&driver, catalog, err);
    catalog_close(catalog);
    return ok;
}
