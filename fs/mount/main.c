#include "base/cleanup.h"
#include "base/log.h"
#include "base/version.h"
#include "image/offer.h"
#include "mount/daemon.h"
#include "mount/mountpoint.h"
#include "mount/rights.h"
#include "mount/serve.h"
#include "source/mirror.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/mount.h>

#define EXIT_WRONG_CALL 2

static const char help[] =
    "Usage: kdbfs SOURCE MOUNTPOINT [-f] [-o OPTIONS]\n"
    "       mount -t fuse.kdbfs SOURCE MOUNTPOINT [-o OPTIONS]\n"
    "\n"
    "Shows MIOpen's kernel databases as a tree of code objects.\n"
    "SOURCE is stores and directories, joined by ':' ('\\:' is a colon), or 'auto' for\n"
    "those of the installed MIOpen. 'fusermount3 -u MOUNTPOINT' ends the mount.\n"
    "\n"
    "  -f, --foreground  stay in the foreground, and log to standard error\n"
    "  -d                the same, and log every request\n"
    "  -o OPTIONS        mount options, joined by ',' ('\\,' is a comma); may be repeated\n"
    "  -s                ignore unknown mount options\n"
    "  --ready-fd FD     write an empty line to FD once the mount answers, or why not\n"
    "  --quiet           leave out remarks on which directory and file MIOpen reads\n"
    "  --supervised      for kdb run: end with standard input, and not on signals\n"
    "  -h, --help        show this text\n"
    "  -V, --version     show the version\n"
    "\n"
    "Mount options:\n"
    "  userdb=PATH       where writes go: a directory, or one .ukdb file; by default\n"
    "                    the user database in SOURCE, and with none it is read-only\n"
    "  cu=N              the count of compute units in the user database's name\n"
    "  sysdb=DIR         MIOpen's own db directory, whose other files .miopen/db serves\n"
    "  cache_size=SIZE   memory for decoded kernels (64M)\n"
    "  uid=USER          who owns the files (the user who mounts); also gid=GROUP\n"
    "  umask=MASK        bits that modes lack (022); 002 lets the group write too\n"
    "  allow_other       let other users in, as the files' modes permit\n"
    "  auto_unmount      unmount even if the driver is killed\n"
    "  ro                read-only; mount(8)'s other generic options work too, but\n"
    "                    nosuid and nodev always hold\n"
    "\n"
    "Exit status: 0 success, 1 failure, 2 wrong call. See kdbfs(8).\n";

static bool serve_catalog(struct catalog *catalog, struct offer *offer,
                          const struct options *options, const char *mountpoint, struct error *err)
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
    int stop_fd = daemon_catch_signals(options, err);
    struct tree_config config = {.uid = options->uid,
                                 .gid = options->gid,
                                 .umask = options->umask,
                                 .has_umask = options->has_umask,
                                 .shared = options->allow_other,
                                 .links = options->supervised,
                                 .offer = offer};
    struct tree *tree = stop_fd >= 0 ? tree_new(catalog, &config, err) : NULL;
    if (!tree)
        return false;
    bool ok = serve(tree, options, flags, mountpoint, stop_fd, err);
    tree_free(tree);
    return ok;
}

/* One mount's life. Without -f, returns in a forked child only; see daemon_fork. */
static bool run_driver(const struct options *options, struct error *err)
{
    if (!daemon_prepare(options, err))
        return false;
    AUTO_FREE char *mountpoint = mountpoint_resolve(options->mountpoint, err);
    if (!mountpoint || !rights_check(options, mountpoint, err))
        return false;
    if (!options->foreground && !daemon_fork(err))
        return false;
    if (options->quiet)
        log_hide(LOG_CLASS_LAYOUT);
    if (options->supervised)
        error_speak_for_kdb();
    /* Any thread may free what another made, and each malloc arena would keep its own peak. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TOP_PAD, MIB);
    mallopt(M_TRIM_THRESHOLD, 8 * MIB);
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    if (!source_spec_parse(&spec, options->source, err) ||
        (options->job.mirror && !source_spec_set_mirror(&spec, options->job.mirror, err)))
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
        .follow_miopen = !options->supervised,
        .dormant = options->job.indexes != NULL,
    };
    const struct offer_config for_job = {&spec,
                                         options->userdb,
                                         mountpoint,
                                         options->job.indexes,
                                         options->job.opens,
                                         options->sysdb,
                                         options->job.uses,
                                         options->job.needs_count};
    struct catalog *catalog = catalog_open(&config, err);
    struct offer *offer = catalog && config.dormant ? offer_open(&for_job, err) : NULL;
    const struct mirror mirror = {spec.parts[spec.count - 1].path, options->job.mirror};
    bool ok = catalog && (offer || !config.dormant) &&
              (!mirror.local || mirror_follow(mirror, err)) &&
              serve_catalog(catalog, offer, options, mountpoint, err);
    offer_close(offer);
    catalog_close(catalog);
    /* A shared directory that hangs can keep the process from ending, but not its supervisor. */
    if (ok && mirror.local)
        close(STDERR_FILENO);
    return ok;
}

static bool print(const char *text, struct error *err)
{
    return (fputs(text, stdout) != EOF && fflush(stdout) == 0) ||
           fail_errno(err, "standard output");
}

static bool act(const struct options *options, struct error *err)
{
    switch (options->action) {
    case ACTION_HELP:
        return print(help, err);
    case ACTION_VERSION:
        return print("kdbfs " KDBFS_VERSION "\n", err);
    case ACTION_REMOUNT:
        return mountpoint_remount(options, err);
    default:
        return run_driver(options, err);
    }
}

int main(int argc, char **argv)
{
    AUTO(options_free) struct options options = {0};
    struct error err = {0};
    if (!options_parse(&options, argc, argv, &err)) {
        log_error(&err);
        if (err.code != EINVAL)
            return EXIT_FAILURE;
        log_info("usage: kdbfs SOURCE MOUNTPOINT [-f] [-o OPTIONS]; see 'kdbfs --help'");
        return EXIT_WRONG_CALL;
    }
    if (act(&options, &err))
        return EXIT_SUCCESS;
    if (!error_has_reason(&err))
        error_prefix(&err, "%s", options.source);
    log_error(&err);
    daemon_report_failure(&err);
    return EXIT_FAILURE;
}
