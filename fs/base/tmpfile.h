/*
 * The one way to write a file atomically: tmpfile_open, write to `fd`, tmpfile_commit.
 *
 * The file has no name while it is written, so not even SIGKILL leaves it behind. Where the
 * filesystem cannot do that, it is `.kdbfs-<random>.partial`, and a fatal signal that the program
 * does not handle deletes it. No link is followed. One thread at a time for each file. The
 * functions set errno, and leave the message to a caller who knows what the file is for.
 */
#pragma once

#include "base/cleanup.h"
#include "base/span.h"

#include <sys/stat.h>

#include <stdbool.h>
#include <sys/types.h>

#define TMPFILE_PREFIX ".kdbfs-"
#define TMPFILE_SUFFIX ".partial"

/* Zeroed, a file gets what any new file does. */
struct file_rights {
    mode_t mode; /* exactly these bits, if not 0 */
    bool has_group;
    gid_t group; /* as far as the user may give it */
    uid_t owner; /* if not 0, and root makes the file */
};

/* Gives them to a new file, as far as the filesystem allows. */
bool file_rights_apply(int fd, struct file_rights rights);

/* Those of any new file, except that root gives it to the directory's owner. */
struct file_rights file_rights_inherited(int directory);

/* What a file passes on to the one that replaces it. */
static inline struct file_rights file_rights_of(const struct stat *status)
{
    return (struct file_rights){
        .mode = status->st_mode & 0777, .has_group = true, .group = status->st_gid};
}

struct tmpfile {
    int fd;                  /* for reading and writing */
    int directory;           /* a descriptor of its own */
    struct partial *partial; /* its temporary name, or NULL */
};

// clang-format off
#define TMPFILE_NONE {.fd = -1, .directory = -1}
// clang-format on
#define AUTO_TMPFILE(variable) AUTO(tmpfile_close) struct tmpfile variable = TMPFILE_NONE

/* In the directory that openat(`at`, `directory`) opens. `file` is TMPFILE_NONE. */
bool tmpfile_open(struct tmpfile *file, int at, const char *directory, struct file_rights rights);

/*
 * Names the file, in the place of any other file or link in its directory. To survive a power cut,
 * sync `fd` before this, and `directory` after it.
 */
bool tmpfile_commit(struct tmpfile *file, const char *name);

/* Those steps for a whole file, with the rights of file_rights_inherited, and no sync. */
bool tmpfile_write(int directory, const char *name, struct span bytes);

/* Deletes what was not committed. */
void tmpfile_close(struct tmpfile *file);

/* A private file that never gets a name, or -1. */
int tmpfile_scratch(int at, const char *directory);
