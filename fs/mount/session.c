#include "mount/session.h"

#include "base/fusermount.h"
#include "base/text.h"
#include "mount/rights.h"

#include <poll.h>
#include <stdio.h>
#include <sys/mount.h>

/* mount(2) refuses a source as long as PATH_MAX, and SOURCE may list any number of stores. */
#define FSNAME_MAX 1024

/* Only what every libfuse from 3.10 takes. Its other atime flags would change nothing here. */
static bool list_options(const struct options *options, unsigned long flags, bool for_helper,
                         char **list)
{
    AUTO_FREE char *fsname =
        text_format("fsname=%.*s", FSNAME_MAX, options->fsname ? options->fsname : options->source);
    const char *const items[] = {
        fsname,
        "subtype=kdbfs",
        "nosuid",
        "nodev",
        flags & MS_RDONLY ? "ro" : "rw",
        flags & MS_NOEXEC ? "noexec" : NULL,
        flags & MS_SYNCHRONOUS ? "sync" : NULL,
        flags & MS_DIRSYNC ? "dirsync" : NULL,
        flags & MS_NOATIME ? "noatime" : NULL,
        options->allow_other ? "allow_other" : NULL,
        /* To the kernel this is allow_other. libfuse itself turns the others away. */
        !options->allow_root ? NULL
        : for_helper         ? "allow_other"
                             : "allow_root",
        /* The kernel checks modes, unless that would lock a user out of their own mount. */
        options->default_permissions || getuid() == 0 || getuid() == options->uid
            ? "default_permissions"
            : NULL,
        options->auto_unmount ? "auto_unmount" : NULL,
        options->debug && !for_helper ? "debug" : NULL,
    };
    bool ok = fsname != NULL;
    for (size_t i = 0; ok && i < COUNT_OF(items); i++)
        ok = !items[i] || fuse_opt_add_opt_escaped(list, items[i]) == 0;
    for (size_t i = 0; ok && i < options->labels.count; i++)
        ok = (for_helper ? fuse_opt_add_opt
                         : fuse_opt_add_opt_escaped)(list, options->labels.items[i]) == 0;
    return ok;
}

struct fuse_session *session_new(const struct options *options, unsigned long flags,
                                 const struct fuse_lowlevel_ops *handlers, void *context,
                                 struct error *err)
{
    AUTO_FREE char *list = NULL;
    AUTO(fuse_opt_free_args) struct fuse_args args = FUSE_ARGS_INIT(0, NULL);
    if (!list_options(options, flags, false, &list) || fuse_opt_add_arg(&args, "kdbfs") != 0 ||
        fuse_opt_add_arg(&args, "-o") != 0 || fuse_opt_add_arg(&args, list) != 0)
        return allocated(NULL, err);
    struct fuse_session *session = fuse_session_new(&args, handlers, sizeof *handlers, context);
    return session ? session : fail_null(err, EINVAL, "cannot start a FUSE session");
}

static bool mount_through_helper(struct fuse_session *session, const struct options *options,
                                 unsigned long flags, const char *mountpoint, struct error *err)
{
    AUTO_FREE char *list = NULL;
    if (!list_options(options, flags, true, &list))
        return fail_memory(err);
    int device = fusermount_mount(mountpoint, list, options->auto_unmount, err);
    char name[32]; /* libfuse takes this for a device that is mounted already. */
    snprintf(name, sizeof name, "/dev/fd/%d", device);
    return device >= 0 &&
           (fuse_session_mount(session, name) == 0 || fail(err, EIO, "libfuse refused the device"));
}

bool session_mount(struct fuse_session *session, const struct options *options, unsigned long flags,
                   const char *mountpoint, struct error *err)
{
    if (rights_need_helper(options) ? mount_through_helper(session, options, flags, mountpoint, err)
                                    : fuse_session_mount(session, mountpoint) == 0 ||
                                          fail(err, EPERM, "the system refused the mount"))
        return true;
    error_at(err, options->mountpoint);
    if (err->code == EPERM)
        rights_explain(err);
    return false;
}

void session_end(struct fuse_session *session, const struct options *options,
                 const char *mountpoint)
{
    /* The device of a mount that is gone reports an error, and the path may be another's by now. */
    struct pollfd device = {.fd = fuse_session_fd(session)};
    bool is_ours = mountpoint && rights_need_helper(options) && poll(&device, 1, 0) == 0;
    fuse_session_unmount(session);
    /* This closes the device first, or the unmount would wait for an answer from us. */
    fuse_session_destroy(session);
    if (is_ours && umount2(mountpoint, MNT_DETACH | UMOUNT_NOFOLLOW) != 0)
        (void)fusermount_unmount(mountpoint);
}
