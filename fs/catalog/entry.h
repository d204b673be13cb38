/*
 * The catalog's namespace: entries, one for each path, and the rows that stand at them.
 * Everything here needs the catalog's lock, except for reading the fields marked as fixed.
 */
#pragma once

#include "base/serial_list.h"
#include "catalog/keys.h"
#include "catalog/naming.h"

#include <sys/queue.h>

struct catalog;
struct content;
struct layer;
struct node;

/* What stat(2) shows. It holds while the file is unchanged. */
struct meta {
    uint64_t inode;
    int64_t mtime, atime;
    uint16_t mode; /* permission bits */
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
    struct node *nodes;          /* the tree's */
    struct meta meta;
    uint32_t references;
    uint16_t veils; /* the tree's */
    uint8_t kind;   /* an entry_kind, as of entry_settle */
    bool unsaved;   /* made by a writer that has not stored it yet */
    char name[];    /* fixed */
};

enum entry_kind {
    ENTRY_ABSENT,
    ENTRY_FILE,
    ENTRY_DIRECTORY
};

/* A row that is not under one of MIOpen's keys: rocFFT's, or see catalog/private_key.h. Fixed. */
struct private_key {
    struct key_hint hint;
    struct span name, args; /* its key in the store */
};

/* One row of one store. Once unlisted it stays readable, through references, while it can. */
struct row {
    struct row *next;
    struct entry *entry;             /* fixed */
    struct layer *layer;             /* fixed */
    struct private_key *private_key; /* fixed; NULL if MIOpen can load it */
    int64_t id;                      /* fixed */
    LIST_ENTRY(row) in_layer;
    struct content *cached;
    struct object_info info; /* fixed once measured */
    uint32_t references;
    uint32_t holds;
    bool listed : 1;
    bool measured : 1;
    bool damaged : 1;  /* it has no usable size or md5 */
    bool reported : 1; /* its damage is in the log */
    bool loading : 1;
    bool seen : 1; /* by the scan under way */
};

/* The child, present or not, or NULL. */
struct entry *entry_find(struct catalog *catalog, const struct entry *parent, const char *name);

/* The child, made absent if there is none, with a reference. The root's children must be archs. */
struct entry *entry_make(struct catalog *catalog, struct entry *parent, const char *name,
                         struct error *err);

/* A key's entry: the first finds it, the second is like entry_make. */
struct entry *entry_find_kernel(struct catalog *catalog, const char *stem, const struct args *args);
struct entry *entry_make_kernel(struct catalog *catalog, const char *stem, struct args *args,
                                struct error *err);

/* A place to stand for one set of args: an entry that is always absent, and has them as `args`. */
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
void entry_settle(struct catalog *catalog, struct entry *entry);

/* A new inode number, the time now, and the default mode. */
struct meta entry_fresh_meta(struct catalog *catalog, enum entry_kind kind);

/* These two read only fixed fields. The root has no arch; the path starts with the arch. */
struct arch *entry_arch(const struct entry *entry);
void entry_path(const struct entry *entry, struct buffer *path);

enum row_state {
    ROW_LIVE,
    ROW_DRAFT,
    ROW_PLAIN,
    ROW_ROCFFT, /* "live" to users, as rocFFT would load it; read-only */
};

enum row_state row_state(const struct row *row);
const char *row_state_name(enum row_state state);

struct row *row_ref(struct row *row);
void row_unref(struct catalog *catalog, struct row *row);

/* Whether the row is in its arch's user database, which writes change. */
bool row_is_user(const struct row *row);

/* The row that MIOpen would load, or NULL. */
struct row *entry_live_row(const struct entry *entry);

/* Whether a file is there that no write may change or hide. */
bool entry_is_read_only(const struct entry *entry);

/* Whether programs replace the rows of its store in place. Fixed. */
bool row_is_changeable(const struct row *row);

/* Whether the two are known to have the same bytes. Either may be NULL. */
bool row_same_content(const struct row *a, const struct row *b);

/* The store's path as the user knows it. Fixed. */
const char *row_store_path(const struct row *row);

/* Appends the kernel_name that a kernel's path stands for. False if it is overlong and unknown. */
bool entry_kernel_name(struct catalog *catalog, const struct entry *entry, struct buffer *name);

/* What is known of a row's key, for a file that moves to another path. */
bool row_key_hint(struct catalog *catalog, const struct row *row, struct key_hint *hint,
                  struct error *err);
