/* Every name that -o takes. Only options.c includes this. */
#pragma once

#include <sys/mount.h>

enum option_kind {
    OPTION_SET_FLAG,
    OPTION_CLEAR_FLAG,
    OPTION_IGNORED,
    OPTION_REMOUNT,
    OPTION_DEBUG,
    OPTION_ALLOW_OTHER,
    OPTION_ALLOW_ROOT,
    OPTION_DEFAULT_PERMISSIONS,
    OPTION_AUTO_UNMOUNT,
    OPTION_LABEL,
    OPTION_USERDB,
    OPTION_SYSDB,
    OPTION_FSNAME,
    OPTION_CU,
    OPTION_CACHE_SIZE,
    OPTION_UID,
    OPTION_GID,
    OPTION_UMASK,
};

struct option_rule {
    const char *name;
    enum option_kind kind;
    const char *value;  /* what to call its value in a message; NULL if it takes none */
    unsigned long flag; /* for OPTION_SET_FLAG and OPTION_CLEAR_FLAG */
};

#define ATIME_FLAGS ((unsigned long)(MS_NOATIME | MS_RELATIME | MS_STRICTATIME))

static const struct option_rule option_rules[] = {
    {"userdb", OPTION_USERDB, "PATH", 0},
    {"sysdb", OPTION_SYSDB, "DIR", 0},
    {"cu", OPTION_CU, "N", 0},
    {"cache_size", OPTION_CACHE_SIZE, "SIZE", 0},
    {"uid", OPTION_UID, "USER", 0},
    {"gid", OPTION_GID, "GROUP", 0},
    {"umask", OPTION_UMASK, "MASK", 0},
    {"fsname", OPTION_FSNAME, "NAME", 0},
    {"allow_other", OPTION_ALLOW_OTHER, NULL, 0},
    {"allow_root", OPTION_ALLOW_ROOT, NULL, 0},
    {"default_permissions", OPTION_DEFAULT_PERMISSIONS, NULL, 0},
    {"auto_unmount", OPTION_AUTO_UNMOUNT, NULL, 0},
    {"debug", OPTION_DEBUG, NULL, 0},
    {"remount", OPTION_REMOUNT, NULL, 0},

    {"ro", OPTION_SET_FLAG, NULL, MS_RDONLY},
    {"rw", OPTION_CLEAR_FLAG, NULL, MS_RDONLY},
    {"noexec", OPTION_SET_FLAG, NULL, MS_NOEXEC},
    {"exec", OPTION_CLEAR_FLAG, NULL, MS_NOEXEC},
    {"sync", OPTION_SET_FLAG, NULL, MS_SYNCHRONOUS},
    {"async", OPTION_CLEAR_FLAG, NULL, MS_SYNCHRONOUS},
    {"dirsync", OPTION_SET_FLAG, NULL, MS_DIRSYNC},
    {"noatime", OPTION_SET_FLAG, NULL, MS_NOATIME},
    {"atime", OPTION_CLEAR_FLAG, NULL, MS_NOATIME},
    {"relatime", OPTION_SET_FLAG, NULL, MS_RELATIME},
    {"norelatime", OPTION_CLEAR_FLAG, NULL, MS_RELATIME},
    {"strictatime", OPTION_SET_FLAG, NULL, MS_STRICTATIME},
    {"nostrictatime", OPTION_CLEAR_FLAG, NULL, MS_STRICTATIME},
    {"nodiratime", OPTION_SET_FLAG, NULL, MS_NODIRATIME},
    {"diratime", OPTION_CLEAR_FLAG, NULL, MS_NODIRATIME},

    {"context", OPTION_LABEL, "LABEL", 0},
    {"fscontext", OPTION_LABEL, "LABEL", 0},
    {"defcontext", OPTION_LABEL, "LABEL", 0},
    {"rootcontext", OPTION_LABEL, "LABEL", 0},

    /* mount.fuse3 adds "dev,suid" unasked, so they cannot be refused. */
    {"dev", OPTION_IGNORED, NULL, 0},
    {"nodev", OPTION_IGNORED, NULL, 0},
    {"suid", OPTION_IGNORED, NULL, 0},
    {"nosuid", OPTION_IGNORED, NULL, 0},

    /* For mount(8) and systemd, or with no meaning on this filesystem. */
    {"defaults", OPTION_IGNORED, NULL, 0},
    {"auto", OPTION_IGNORED, NULL, 0},
    {"noauto", OPTION_IGNORED, NULL, 0},
    {"nofail", OPTION_IGNORED, NULL, 0},
    {"_netdev", OPTION_IGNORED, NULL, 0},
    {"user", OPTION_IGNORED, NULL, 0},
    {"users", OPTION_IGNORED, NULL, 0},
    {"nouser", OPTION_IGNORED, NULL, 0},
    {"owner", OPTION_IGNORED, NULL, 0},
    {"noowner", OPTION_IGNORED, NULL, 0},
    {"group", OPTION_IGNORED, NULL, 0},
    {"nogroup", OPTION_IGNORED, NULL, 0},
    {"comment", OPTION_IGNORED, NULL, 0},
    {"helper", OPTION_IGNORED, NULL, 0},
    {"uhelper", OPTION_IGNORED, NULL, 0},
    {"silent", OPTION_IGNORED, NULL, 0},
    {"loud", OPTION_IGNORED, NULL, 0},
    {"lazytime", OPTION_IGNORED, NULL, 0},
    {"nolazytime", OPTION_IGNORED, NULL, 0},
    {"iversion", OPTION_IGNORED, NULL, 0},
    {"noiversion", OPTION_IGNORED, NULL, 0},
    {"mand", OPTION_IGNORED, NULL, 0},
    {"nomand", OPTION_IGNORED, NULL, 0},
    {"symfollow", OPTION_IGNORED, NULL, 0},
    {"nosymfollow", OPTION_IGNORED, NULL, 0},
    {"nonempty", OPTION_IGNORED, NULL, 0},

    /* A remount hands back what the kernel lists for the mount. */
    {"user_id", OPTION_IGNORED, NULL, 0},
    {"group_id", OPTION_IGNORED, NULL, 0},
    {"seclabel", OPTION_IGNORED, NULL, 0},
    {"subtype", OPTION_IGNORED, NULL, 0},
};
