/*
 * The catalog's namespace: an entry for each path. fs/tree and fs/image may read the fields here,
 * in keys.h and in row.h, and change them only through functions.
 *
 * Everything here needs the catalog's lock, except for reading the fields marked as fixed.
 */
#pragma once

#include "base/lock.h"
#include "catalog/keys.h"
#include "catalog/naming.h"

/* What stat(2) shows. It holds while the file is unchanged. */
struct meta {
    uint64_t inode;
    int64_t mtime, atime;
    uid_t owner;   /* 0 for the mount's */
    uint16_t mode; /* permission bits; higher ones are the observer's */
};

struct entry_folder {
    struct arch *arch;           /* fixed; NULL for the root */
    struct serial_list children; /* absent ones too */
    uint32_t occupants;          /* children that are present, and for an arch its stores */
    uint32_t subfolders;         /* those of them that are directories */
    bool kept;                   /* present even when empty, until it is removed */
    bool has_kernels;            /* a stored key was placed here: a solver's directory */
};

/*
 * A path. It is a directory while it has occupants or is kept, else a file while it has rows or is
 * unsaved, else absent. An absent entry lasts as long as something refers to it.
 */
struct entry {
    uint64_t serial;             /* fixed */
    struct entry *parent;        /* fixed */
    struct args *args;           /* fixed; NULL unless this is a kernel's path */
    struct entry_folder *folder; /* NULL until it has been a directory */
    struct row *rows;            /* highest precedence first */
    void *observer_data;         /* the observer's own, like `whiteouts` */
    struct meta meta;
    uint32_t references;
    uint16_t whiteouts;
    uint8_t kind;        /* an entry_kind, as of entry_changed */
    bool unsaved : 1;    /* made by a writer that has not stored it yet */
    bool holds_name : 1; /* see entry_hold_name */
    char name[];         /* fixed */
};

enum entry_kind {
    ENTRY_ABSENT,
    ENTRY_FILE,
    ENTRY_DIRECTORY
};

/* These two need no lock. The lock is never held across I/O. The root's children are the archs. */
struct lock *catalog_lock(struct catalog *catalog);
struct entry *catalog_root(const struct catalog *catalog);

/*
 * Runs under the lock, after an entry came, went, or had its rows changed. `actor` is what the
 * caller that made the change passed, or NULL if another program made it.
 */
typedef void entry_observer(void *context, struct entry *entry, const void *actor);
void catalog_set_observer(struct catalog *catalog, entry_observer *observer, void *context);

/* The arch of a valid name, made if it is new. Its entry may be absent. */
struct arch *keys_arch(struct catalog *catalog, const char *name, struct error *err);

/* The child, present or not, or NULL. */
struct entry *entry_find(struct catalog *catalog, const struct entry *parent, const char *name);

/* The child, made absent if there is none, with a reference. The root's children must be archs. */
struct entry *entry_make(struct catalog *catalog, struct entry *parent, const char *name,
                         struct error *err);

/* A key's entry: the first finds it, the second is like entry_make. */
struct entry *entry_find_kernel(struct catalog *catalog, const char *stem, const struct args *args);
struct entry *entry_make_kernel(struct catalog *catalog, const char *stem, struct args *args,
                                struct error *err);

/* The hidden, always absent entry that backs `.miopen/cache/<arch>/<md5>/`. */
struct entry *entry_find_for_args(struct catalog *catalog, const struct args *args);
struct entry *entry_make_for_args(struct catalog *catalog, struct args *args, struct error *err);

/* Follows a path from `parent`, as entry_make does. */
struct entry *entry_make_path(struct catalog *catalog, struct entry *parent, struct span path,
                              struct error *err);

/* Gives the entry its `folder`, if it has none. */
bool entry_make_folder(struct entry *entry, struct error *err);

struct entry *entry_ref(struct entry *entry);
void entry_unref(struct catalog *catalog, struct entry *entry);

/* Works out the entry's kind after a change, and its parents' too, and tells the observer. */
void entry_changed(struct catalog *catalog, struct entry *entry, const void *actor);

/* These make an unsaved file, or an empty directory at an entry that has its `folder`. */
void entry_create_file(struct catalog *catalog, struct entry *entry, const void *actor);
void entry_create_directory(struct catalog *catalog, struct entry *entry, mode_t mode,
                            const void *actor);

/* Gives up an unsaved file: the path shows its top row again, under a new inode number. */
void entry_abandon_file(struct catalog *catalog, struct entry *entry);

/*
 * These remove or move an unsaved file or a kept directory, but no row. Follow them with
 * entry_changed or edit_publish. The target of a directory has its `folder`. `is_top` is false for
 * what moves along inside a directory.
 */
void entry_vacate(struct entry *entry);
void entry_move(struct entry *from, struct entry *to, bool is_top);

void entry_set_meta(struct entry *entry, struct meta meta);

/* A new inode number, the time now, and the default mode. */
struct meta entry_fresh_meta(struct catalog *catalog, enum entry_kind kind);

/* These two read only fixed fields. The root has no arch; the path starts with the arch. */
struct arch *entry_arch(const struct entry *entry);
void entry_path(const struct entry *entry, struct buffer *path);

/* Appends the kernel_name that a kernel's path stands for. False if it is overlong and unknown. */
bool entry_kernel_name(struct catalog *catalog, const struct entry *entry, struct buffer *name);

/* If that name is overlong and known, keeps it known for as long as the entry lasts. */
void entry_hold_name(struct catalog *catalog, struct entry *entry);
