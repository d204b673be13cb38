#include "mount/rights.h"

#include "base/account.h"
#include "base/cleanup.h"
#include "base/fusermount.h"
#include "base/span.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define DEVICE "/dev/fuse"
#define CONFIGURATION "/etc/fuse.conf"
#define CONTAINER_NEEDS "a container needs --device " DEVICE " --cap-add SYS_ADMIN"

static bool check_device(struct error *err)
{
    AUTO_CLOSE int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return true;
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return fail(err, ENODEV,
                    DEVICE ": there is no FUSE device" REMEDY
                           "ask an administrator to run 'modprobe fuse'; " CONTAINER_NEEDS);
    error_set_errno(err, NULL, DEVICE ": cannot open the FUSE device");
    if (err->code == EACCES || err->code == EPERM)
        error_remedy(err, "ask an administrator to run 'chmod 666 " DEVICE "'; " CONTAINER_NEEDS);
    return false;
}

static bool can_call_mount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

bool rights_need_helper(const struct options *options)
{
    return !can_call_mount() || options->auto_unmount;
}

static bool users_may_allow_others(void)
{
    FILE *file = fopen(CONFIGURATION, "re");
    if (!file)
        return errno != ENOENT; /* fusermount3 may be able to read what we cannot */
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    bool found = false;
    while (!found && getline(&line, &room, file) > 0) {
        const char *word = line + strspn(line, " \t");
        found = span_is((struct span){word, strcspn(word, " \t\r\n#")}, "user_allow_other");
    }
    fclose(file);
    return found;
}

static bool check_all(const struct options *options, const char *mountpoint, struct error *err)
{
    if (!check_device(err))
        return false;
    if (!rights_need_helper(options))
        return true;
    AUTO_FREE char *helper = fusermount_find();
    if (!helper)
        return fail(err, ENOENT,
                    "fusermount3 is not installed, nor is fusermount, and %s needs one" REMEDY
                    "ask an administrator to install the fuse3 package",
                    options->auto_unmount ? "auto_unmount" : "an unprivileged mount");
    if (getuid() == 0)
        return true;
    if ((options->allow_other || options->allow_root) && !users_may_allow_others())
        return fail(err, EPERM,
                    "%s is not permitted to users here" REMEDY
                    "ask an administrator to add the line 'user_allow_other' to " CONFIGURATION
                    ", or mount as root",
                    options->allow_other ? "allow_other" : "allow_root");
    if (access(mountpoint, W_OK) != 0 && errno == EACCES)
        return fail_at(err, EACCES, options->mountpoint,
                       "no permission to write to the mount point" REMEDY
                       "use a directory of your own, or mount as root");
    return true;
}

bool rights_check(const struct options *options, const char *mountpoint, struct error *err)
{
    bool may = check_all(options, mountpoint, err);
    if (!may)
        err->cause = CAUSE_NO_FUSE;
    return may;
}

void rights_explain(struct error *err)
{
    err->cause = CAUSE_NO_FUSE;
    AUTO_FREE char *helper = can_call_mount() ? NULL : fusermount_find();
    struct stat status;
    if (helper && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        error_remedy(err, "%s cannot gain its rights under no_new_privs; " CONTAINER_NEEDS, helper);
    else if (helper && getuid() != 0 && stat(helper, &status) == 0 && !(status.st_mode & S_ISUID))
        error_remedy(err,
                     "ask an administrator for a fusermount3 that is set-uid root, which %s is not",
                     helper);
    else if (helper && account_groups_of(getuid()).count == 0)
        error_remedy(err, "add the uid %u to /etc/passwd, as %s serves only users with a name",
                     getuid(), helper);
    else
        error_remedy(err,
                     CONTAINER_NEEDS ", and under AppArmor --security-opt apparmor=unconfined");
}
