/* Every name that -o takes. Only options.c includes this. */
#pragma once

#include "mount/options.h"

#include <sys/mount.h>

enum option_kind {
    OPTION_SET_FLAG,
    OPTION_CLEAR_FLAG,
    OPTION_REMOUNT,
    OPTION_SWITCH,
    OPTION_LABEL,
    OPTION_USERDB,
    OPTION_SYSDB,
    OPTION_FSNAME,
    OPTION_OF_JOB,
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
    unsigned long flag; /* the MS_* bit, or for OPTION_SWITCH and OPTION_OF_JOB a field's offset */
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
    {"allow_other", OPTION_SWITCH, NULL, offsetof(struct options, allow_other)},
    {"allow_root", OPTION_SWITCH, NULL, offsetof(struct options, allow_root)},
    {"default_permissions", OPTION_SWITCH, NULL, offsetof(struct options, default_permissions)},
    {"auto_unmount", OPTION_SWITCH, NULL, offsetof(struct options, auto_unmount)},
    {"debug", OPTION_SWITCH, NULL, offsetof(struct options, debug)},
    {"remount", OPTION_REMOUNT, NULL, 0},

    {"job_indexes", OPTION_OF_JOB, "DIR", offsetof(struct options, job.indexes)},
    {"job_opens", OPTION_OF_JOB, "DIR", offsetof(struct options, job.opens)},
    {"job_mirror", OPTION_OF_JOB, "DIR", offsetof(struct options, job.mirror)},
    {"job_uses", OPTION_OF_JOB, "FILE", offsetof(struct options, job.uses)},
    {"job_needs_count", OPTION_SWITCH, NULL, offsetof(struct options, job.needs_count)},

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
};

/* These are accepted, with or without a value, and change nothing. */
static const char *const ignored_options[] = {
    /* mount.fuse3 adds "dev,suid" unasked, so they cannot be refused. */
    "dev", "nodev", "suid", "nosuid",

    /* For mount(8) and systemd, or with no meaning on this filesystem. */
    "defaults", "auto", "noauto", "nofail", "_netdev", "user", "users", "nouser", "owner",
    "noowner", "group", "nogroup", "comment", "helper", "uhelper", "silent", "loud", "lazytime",
    "nolazytime", "iversion", "noiversion", "mand", "nomand", "symfollow", "nosymfollow",
    "nonempty",

    /* A remount hands back what the kernel lists for the mount. */
    "user_id", "group_id", "seclabel", "subtype"};
