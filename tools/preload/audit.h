/*
 * What `kdb run` and libkdbfs-audit.so, in each process of its job, tell each other. That library
 * has no libc, so nothing here calls one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define AUDIT_LIBRARY "libkdbfs-audit.so"
#define PRELOAD_LIBRARY "libkdbfs-preload.so"

/* The variables that kdb sets. */
#define AUDIT_PREFIX "KDBFS_AUDIT_"
#define AUDIT_RECORDS "KDBFS_AUDIT_RECORDS" /* a directory */
#define AUDIT_BUILD "KDBFS_AUDIT_BUILD"     /* the build ID or digest; unset if none is expected */
#define AUDIT_SYSDB "KDBFS_AUDIT_SYSDB"     /* the directory of MIOpen's own that is served */
#define AUDIT_TRUST "KDBFS_AUDIT_TRUST"     /* what a library gets that cannot be checked */
#define TRUST_ALL "all"
#define TRUST_STORES "stores" /* but not the userdb */

/* Before the name of each variable that kdb changes: its value for the job, and the user's own. */
#define AUDIT_GIVEN "KDBFS_AUDIT_GIVEN_"
#define AUDIT_BARE "KDBFS_AUDIT_BARE_"

/*
 * A record is a symbolic link to one of these letters and a text, named by a hash of both. So it
 * appears whole, takes no descriptor, and a million processes leave no more than one does.
 */
enum record_kind {
    RECORD_EXPECTED = 'e',  /* a library's path */
    RECORD_OTHER = 'o',     /* likewise; it has the user's own variables */
    RECORD_MIXED = 'm',     /* likewise; it has kdb's */
    RECORD_UNREACHED = 'u', /* likewise; its environment was cleared */
    RECORD_WITHHELD = 'w',  /* likewise; it has the user's own, since nothing could check it */
    RECORD_OWN_FILES = 'f', /* likewise; it keeps its own db directory */
    RECORD_CHANGED = 'c',   /* NAME=value, or NAME if it is unset */
    RECORD_LAUNCHER = 'l',  /* a program that starts others out of reach */
    RECORD_UNAUDITED = 'a', /* a program that auditing could have harmed */
};

/* What follows `prefix` in `text`, or NULL. */
static inline const char *audit_after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++)
        if (*text++ != *prefix)
            return NULL;
    return text;
}

static inline bool audit_equal(const char *text, const char *other)
{
    const char *rest = text ? audit_after(text, other) : NULL;
    return rest && !*rest;
}

/* By a file's name or its soname. auditwheel puts a hash after the dash. */
static inline bool audit_is_miopen(const char *name)
{
    return audit_after(name, "libMIOpen.so") || audit_after(name, "libMIOpen-");
}

/* A NAME=value that a job may set for itself, and that changes what kdb can keep or count. */
static inline bool audit_is_watched(const char *variable)
{
    static const char names[][32] = {
        "MIOPEN_DISABLE_CACHE=", "MIOPEN_USER_DB_PATH=",          "MIOPEN_FIND_MODE=",
        "MIOPEN_FIND_ENFORCE=",  "MIOPEN_DEBUG_DISABLE_FIND_DB=", "MIOPEN_DEBUG_DISABLE_USER_DB="};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (audit_after(variable, names[i]))
            return true;
    return false;
}

/* It runs a command in a container or on another node, where our files may be missing. */
static inline bool audit_is_launcher(const char *name)
{
    static const char names[][12] = {"apptainer", "bwrap",  "ch-run",  "chroot",      "docker",
                                     "enroot",    "podman", "nerdctl", "singularity", "shifter",
                                     "sbatch",    "srun",   "ssh"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (audit_equal(name, names[i]))
            return true;
    return false;
}
