/*
 * What the files of this folder share.
 *
 * Locks are taken in this order: the tree's `large_save`, a file's `lock`, an edit, and `lock`,
 * which is the catalog's and guards every field here unless a comment says otherwise.
 */
#pragma once

#include "base/lock.h"
#include "catalog/content.h"
#include "tree/spool.h"
#include "tree/tree.h"

/* Appends up to `size` of a file's bytes to `out`. */
typedef bool file_reader(struct tree *tree, const struct node *node, uint64_t offset, size_t size,
                         struct buffer *out, struct error *err);

/* A kind of file that is no row. Its nodes are larger, and start with a `struct node`. */
struct computed_file {
    size_t node_size;
    uint64_t (*size)(const struct node *node);
    file_reader *read;
    void (*release)(struct node *node); /* under the lock */
};

/* One way to show the catalog. Its functions run without the lock unless they say otherwise. */
struct view {
    uint64_t tag;          /* keeps its inode numbers apart from other views' */
    const char *root_name; /* by which it is reached from the root, or NULL */

    /* Leaves `found->node` NULL if there is no such name. */
    bool (*lookup)(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err);

    /* Adds the names after `after`, by listing_add. */
    bool (*list)(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                 struct error *err);

    /* Under the lock. Tells the view's directories that `entry` changed; see notice_name. */
    void (*announce)(struct tree *tree, struct entry *entry, bool replaced);

    /* Under the lock. NULL if the view shows the row that is on top. */
    struct row *(*shown_row)(const struct entry *entry);

    /* Both NULL if a file is just its row's object. */
    bool (*measure)(struct tree *tree, struct row *row, uint32_t *size, struct error *err);
    bool (*read)(struct tree *tree, struct row *row, uint64_t offset, size_t size,
                 struct reading *reading, struct error *err);
    const struct computed_file *computed; /* NULL if its files are rows */

    /* For writable views. Under the lock: a name's entry, present or not, with a reference. */
    struct entry *(*place)(struct tree *tree, const struct name *name, struct error *err);
    void (*before_create)(struct tree *tree, const struct name *name); /* may be NULL */
    bool (*mkdir)(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                  struct error *err);
    bool (*rmdir)(struct tree *tree, const struct name *name, struct error *err);
};

extern const struct view main_view, elf_view, miopen_view, cache_view, db_view, sysdb_view;

static inline bool view_is_writable(const struct view *view)
{
    return view->place != NULL;
}

/* Under the lock. What a view has at an entry. */
struct row *view_row(const struct view *view, const struct entry *entry);
enum entry_kind view_kind(const struct view *view, const struct entry *entry);
enum validity view_validity(const struct view *view, const struct entry *entry);

#define VIEW_TAGS 8

enum node_state {
    NODE_LISTED,     /* its name leads to it */
    NODE_SUPERSEDED, /* another version took the name; a write through it would take it back */
    NODE_UNLINKED,   /* what is written to it goes nowhere */
};

struct node {
    const struct view *view;
    struct entry *entry; /* with a reference */
    struct node *next;   /* at the same entry */
    struct row *row;     /* with a reference; NULL for a directory or a file not yet saved */
    struct file *file;   /* while it is open */
    struct meta meta;    /* of a directory, only an mtime: see node_stat */
    uint64_t references;
    uint32_t size; /* of a file */
    uint8_t state;
    bool is_directory;      /* fixed */
    bool denied_a_name : 1; /* a lasting "no such name" was given here */
    bool has_notice : 1;
    bool being_pushed : 1; /* nobody may write meanwhile, or the old bytes would land on the new */
};

/* What an open file has on top of its node. */
struct file {
    struct lock lock; /* guards the spool */
    struct spool spool;

    unsigned opens;
    bool spooled;      /* the spool has the bytes; changed under both locks */
    uint64_t version;  /* counts changes */
    uint64_t saved;    /* the version that is stored, or given up */
    uint64_t refused;  /* the version whose failure the writer was told of */
    int write_error;   /* a write failed, so the bytes are not what the writer meant */
    bool unfinished;   /* sized but not filled, or cut off at the limit */
    struct args *args; /* from user.kdb.args, or NULL */
};

struct tree {
    struct catalog *catalog;
    struct tree_config config;
    struct lock *lock;
    struct node *root;
    struct spool_budget budget;
    struct lock large_save;
    struct lock making_image; /* taken before any other */

    struct ahead *ahead; /* or NULL */
    pthread_cond_t push_ended;
    uint64_t prefetched, prefetched_used, prefetched_wasted, pushed;

    TAILQ_HEAD(veil_list, veil) veils; /* oldest first */

    STAILQ_HEAD(, notice) notices;
    pthread_cond_t notice_queued, notice_sent;
    uint64_t notices_queued, notices_sent;
    bool notices_stopped, lost_a_notice;
    const struct view *actor; /* whose own request causes the change under way */

    struct {
        struct lock lock;
        const struct arch *arch; /* NULL if there is none */
        struct md5 bundle;
        struct buffer elf;
    } unwrapped; /* the last bundle that elf_view read */
};

/* node.c; under the lock */

/* A listed node with one reference. */
struct node *node_new(const struct view *view, struct entry *entry, bool is_directory,
                      struct error *err);

/* The listed node of a view at an entry, or NULL. */
struct node *node_at(const struct view *view, const struct entry *entry, bool is_directory);
struct node *node_ref(struct node *node);
void node_unref(struct tree *tree, struct node *node, uint64_t count);

void node_set_row(struct tree *tree, struct node *node, struct row *row);
void node_move(struct tree *tree, struct node *node, struct entry *to);

/* Gives every node of a view at `entry` a new state, unless it is unlinked already. */
void nodes_retire(const struct view *view, const struct entry *entry, enum node_state state);

/* Passes a listed file's meta on to its entry, where it outlives the node. */
void node_keep_meta(const struct node *node);

void node_stat(const struct tree *tree, const struct node *node, struct stat *stat);
uint64_t node_inode(const struct view *view, uint64_t inode);

static inline bool node_is_computed(const struct node *node)
{
    return node->view->computed && !node->is_directory;
}

static inline bool node_is_dirty(const struct node *node)
{
    return node->file && node->file->version != node->file->saved;
}

/* References that are dropped, under the lock, at the end of a block that does not hold it. */
struct held {
    struct tree *tree;
    struct entry *entry;
    struct row *row;
    struct node *node;
};

void held_release(struct held *held);

/* paths.c: for views whose directories are the catalog's own */

/* Without the lock. The caller has a reference to `entry`. */
bool paths_find(struct tree *tree, const struct view *view, struct entry *entry,
                struct found *found, struct error *err);
bool paths_list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing,
                struct error *err);

/* Under the lock, like the rest of these. */
void paths_announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced);

/* What a listing says of a name that comes without its node. */
struct found found_outline(const struct view *view, uint64_t inode, bool is_directory);

/* These two return false when the listing is full. */
bool paths_list_one(struct tree *tree, const struct view *view, struct entry *entry,
                    const char *name, struct listing *listing);
bool listing_add(struct tree *tree, struct listing *listing, const char *name, struct found *found,
                 uint64_t serial);

/* notice.c; under the lock */

void notices_init(struct tree *tree);
void notices_free(struct tree *tree);
void notice_node(struct tree *tree, struct node *node);
void notice_name(struct tree *tree, struct node *directory, const char *name);

/* These bracket a change that a request in `view` makes, of which that view needs no notice. */
uint64_t change_begin(struct tree *tree, const struct view *view);
uint64_t change_end(struct tree *tree, uint64_t mark);

/* Without any lock. Takes change_end's result, and waits a moment until other views show it. */
void notices_await(struct tree *tree, uint64_t count);

/* ahead.c; under the lock */

/* A program reads the start of a file. */
void ahead_note_read(struct tree *tree, const struct node *node);

/* veil.c; under the lock */

/* Hides `entry` from one thread for a second. */
void veil_draw(struct tree *tree, struct entry *entry, pid_t thread);
bool veil_hides(struct tree *tree, const struct entry *entry, pid_t thread);
void veil_lift(struct tree *tree, const struct entry *entry, pid_t thread);
void veils_free(struct tree *tree);

/* file.c */

/* Under the lock. These count the node's opens; the last to go abandons what is unsaved. */
bool file_attach(struct tree *tree, struct node *node, struct error *err);
void file_detach(struct tree *tree, struct node *node);

/* Under the lock. Keeps an open node open, as a `struct held`'s, or returns NULL. */
struct node *file_borrow(struct node *node);
void held_file_release(struct held *held);

/* Sets the part of `whole` that a read asked for. */
void reading_select(struct reading *reading, struct span whole, uint64_t offset, size_t size);

/* Without the lock. Copies an open file's bytes out of a row that is about to be deleted. */
void file_rescue(struct tree *tree, struct node *node);

/* save.c */

/* Under the lock. Gives up a file's changes: its name leads to the stored row again. */
void file_abandon(struct tree *tree, struct node *node);

/* sysdb_view.c; without the lock */

bool sysdb_find(struct tree *tree, const char *name, struct found *found, struct error *err);
bool sysdb_list(struct tree *tree, uint64_t skip, uint64_t first_offset, struct listing *listing,
                struct error *err);

/* names.c */

/* Without the lock. Whether it is among the archs, in any view. */
bool name_is_at_root(struct tree *tree, const struct name *name);

/* Without the lock. For directories that are the catalog's own. */
bool names_mkdir(struct tree *tree, const struct name *name, mode_t mode, struct found *found,
                 struct error *err);
bool names_rmdir(struct tree *tree, const struct name *name, struct error *err);

/* Under the lock. The view's `place`, or EROFS. */
struct entry *name_place(struct tree *tree, const struct name *name, struct error *err);

/* Under the lock. What the name is for the thread that asks. */
enum entry_kind name_kind(struct tree *tree, const struct name *name, const struct entry *entry);
