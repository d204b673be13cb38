/*
 * The catalog as directories and open files, with the behaviour of a filesystem and no FUSE.
 *
 * A node is one version of a file or directory. What is written through a node changes it; what
 * changes by any other way gets a new node, so open files keep their bytes. Each `struct found`
 * with a node counts one reference, which tree_forget gives back.
 *
 * Every function may run on many threads at once.
 */
#pragma once

#include "catalog/catalog.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

struct tree;
struct node;
struct offer;

struct tree_config {
    uid_t uid;
    gid_t gid;
    mode_t umask;
    bool has_umask;      /* it was given: what a user makes is theirs, and shared with the group */
    bool shared;         /* other users may enter */
    bool links;          /* MIOpen's own files in `.miopen/db` are symbolic links */
    struct offer *offer; /* borrowed: what that directory has for a job; or NULL */
};

/* Borrows the catalog, and starts watching it. */
struct tree *tree_new(struct catalog *catalog, const struct tree_config *config, struct error *err);

/* Saves what is still unsaved. No other call may be under way. */
void tree_free(struct tree *tree);

struct node *tree_root(const struct tree *tree);

/* Whether no bytes can vanish under an open file, so that reads need no tree_open before them. */
bool tree_can_skip_open(struct tree *tree);

/* A name in a directory, and the thread that asks about it. */
struct name {
    struct node *directory;
    const char *text;
    pid_t thread;
    uid_t user;
};

enum validity {
    VALID_ONCE, /* for this thread, now */
    VALID_BRIEFLY,
    VALID_UNTIL_INVALIDATED,
};

struct found {
    struct node *node; /* NULL if there is no such name */
    struct stat stat;
    enum validity validity; /* of the name */
};

bool tree_lookup(struct tree *tree, const struct name *name, struct found *found,
                 struct error *err);
void tree_forget(struct tree *tree, struct node *node, uint64_t count);
void tree_stat(struct tree *tree, struct node *node, struct stat *stat);

/* The target of a symbolic link, which lasts as long as the node, or NULL. */
const char *tree_link_target(const struct node *node);
bool tree_statfs(struct tree *tree, struct statvfs *space, struct error *err);

struct listing {
    uint64_t offset; /* 0, or that of the last name taken */
    bool with_nodes; /* where they cost no I/O; otherwise `found` has only an inode and a type */
    /* Returns false if the name does not fit. It runs under a lock, and must not call the tree. */
    bool (*add)(struct listing *listing, const char *name, const struct found *found,
                uint64_t offset);
};

bool tree_list(struct tree *tree, struct node *directory, struct listing *listing,
               struct error *err);

static inline bool tree_is_writer(int flags)
{
    return (flags & (O_ACCMODE | O_TRUNC | O_CREAT)) != O_RDONLY;
}

/* `flags` are those of open(2). Each success needs a tree_close with the same flags. */
bool tree_open(struct tree *tree, struct node *node, int flags, struct error *err);
bool tree_create(struct tree *tree, const struct name *name, mode_t mode, int flags,
                 struct found *found, struct error *err);

/* Stores what was written since the last flush; a failure there can only be logged. */
bool tree_close(struct tree *tree, struct node *node, int flags, struct error *err);

/* Bytes that were read. They last until reading_release. Start with a zeroed one. */
struct reading {
    struct tree *tree;
    const struct node *node;
    uint64_t offset;
    size_t size;
    struct span bytes;
    struct content *content;
    struct buffer copy;
    bool at_end;
};

bool tree_read(struct tree *tree, struct node *node, uint64_t offset, size_t size,
               struct reading *reading, struct error *err);
void reading_release(struct reading *reading);

/* The node is open for writing. Shortens `bytes` to what fits below the size limit. */
bool tree_write(struct tree *tree, struct node *node, uint64_t offset, struct span *bytes,
                struct error *err);

/* Commits a file's row, which then survives a killed driver, or if `durable`, a power cut. */
bool tree_flush(struct tree *tree, struct node *node, bool durable, struct error *err);

/* Unless the node `is_open` for the caller, the new size is stored at once. */
bool tree_truncate(struct tree *tree, struct node *node, uint64_t size, bool is_open,
                   struct error *err);

/* Sets those that are not NULL, for `user`. */
bool tree_set_meta(struct tree *tree, struct node *node, uid_t user, const mode_t *mode,
                   const int64_t *atime, const int64_t *mtime, struct error *err);

bool tree_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                struct error *err);
bool tree_rmdir(struct tree *tree, const struct name *name, struct error *err);
bool tree_unlink(struct tree *tree, const struct name *name, struct error *err);
bool tree_rename(struct tree *tree, const struct name *from, const struct name *to, bool replace,
                 struct error *err);

/* Extended attributes. The list has a NUL after each name. A NULL `value` removes one. */
bool tree_get_attribute(struct tree *tree, struct node *node, const char *name,
                        struct buffer *value, struct error *err);
bool tree_list_attributes(struct tree *tree, struct node *node, struct buffer *names,
                          struct error *err);
bool tree_set_attribute(struct tree *tree, struct node *node, const char *name,
                        const struct span *value, struct error *err);

/* Offers a file's bytes before they are asked for. It runs with no lock held, and may wait. */
typedef bool tree_pusher(void *context, struct node *node, uint64_t offset, struct span bytes);

/* Between these two, threads decode ahead of programs that read a directory's files in order. */
bool tree_start_reading_ahead(struct tree *tree, tree_pusher *push, void *context,
                              struct error *err);
void tree_stop_reading_ahead(struct tree *tree);

/* Invalidates `name` in a directory, or if that is NULL the node: its attributes and its `data`. */
typedef void tree_listener(void *context, struct node *node, const char *name, bool data);

/*
 * Passes invalidations to `listener`, with no lock held, until tree_stop_invalidations. Give it a
 * thread of its own. Changes that no call on that very directory caused are only ever announced
 * this way.
 */
void tree_send_invalidations(struct tree *tree, tree_listener *listener, void *context);
void tree_stop_invalidations(struct tree *tree);
