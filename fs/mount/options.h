/* The command line, from a user or from mount(8). Knows no libfuse. For one thread, at start-up. */
#pragma once

#include "base/vector.h"

#include <sys/types.h>

enum action {
    ACTION_MOUNT,
    ACTION_REMOUNT,
    ACTION_HELP,
    ACTION_VERSION
};

struct options {
    enum action action;
    const char *source, *mountpoint; /* as typed; borrowed from argv */
    char *userdb;                    /* as typed, or NULL */
    char *sysdb;                     /* absolute, or NULL */
    char *fsname;                    /* NULL for SOURCE */
    struct {
        char *indexes, *opens, *mirror, *uses;
        bool needs_count;
    } job; /* from kdb run; each is absolute, or NULL. See image/offer.h and source/mirror.h. */
    unsigned cu; /* 0 if not given */
    size_t cache_size;
    bool has_cache_size;
    uid_t uid;
    gid_t gid;
    mode_t umask;
    bool has_umask;
    unsigned long flags; /* mount(2)'s MS_*; MS_NOSUID and MS_NODEV always */
    int ready_fd;        /* -1 if not given */
    bool foreground, debug, quiet, supervised;
    bool allow_other, allow_root, default_permissions, auto_unmount;
    struct vector labels; /* SELinux options, whole, for the kernel */
    const char *fixed;    /* the name of a given option that a remount cannot change, or NULL */
};

/* EINVAL is a wrong call. The caller frees `options`, after a failure too. */
bool options_parse(struct options *options, int argc, char *const *argv, struct error *err);
void options_free(struct options *options);
