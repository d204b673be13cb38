/*
 * What the files of this folder share.
 *
 * Locks are taken in this order: the tree's `large_save`, a file's `lock`, an edit, and `lock`,
 * which is the catalog's and guards every field here unless a comment says otherwise.
 */
#pragma once

#include "catalog/content.h"
#include "tree/spool.h"
#include "tree/tree.h"

/* One way to show the catalog. */
struct view {
    uint64_t tag;          /* keeps its inode numbers apart from other views' */
    const char *root_name; /* by which it is reached from the root, or NULL */
    bool writable;

    /* Without the lock. Leaves `found->node` NULL if there is no such name. */
    bool (*lookup)(struct tree *tree, const struct name *name, struct found *found,
                   struct error *err);

    /* Under the lock. Adds the names after `after`, by listing_add. */
    void (*list)(struct tree *tree, struct node *directory, uint64_t after,
                 struct listing *listing);

    /* Under the lock. Tells the view's directories that `entry` changed; see notice_name. */
    void (*announce)(struct tree *tree, struct entry *entry, bool replaced);

    /* Without the lock, and both NULL if a file is just its row's object. */
    bool (*measure)(struct tree *tree, struct row *row, uint32_t *size, struct error *err);
    bool (*read)(struct tree *tree, struct row *row, uint64_t offset, size_t size,
                 struct reading *reading, struct error *err);
};

extern const struct view main_view, elf_view;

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
    struct meta meta;    /* of a directory, only the mtime that was last announced */
    uint64_t references;
    uint32_t size; /* of a file */
    uint8_t state;
    bool is_directory;  /* fixed */
    bool denied_a_name; /* a lasting "no such name" was given here */
    bool has_notice;
};

/* What an open file has on top of its node. */
struct file {
    pthread_mutex_t lock; /* guards the spool */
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
    pthread_mutex_t *lock;
    struct node *root;
    struct spool_budget budget;
    pthread_mutex_t large_save;

    TAILQ_HEAD(veil_list, veil) veils; /* oldest first */

    STAILQ_HEAD(, notice) notices;
    pthread_cond_t notice_queued, notice_sent;
    uint64_t notices_queued, notices_sent;
    bool notices_stopped, lost_a_notice;
    const struct view *actor; /* whose own request causes the change under way */

    struct {
        pthread_mutex_t lock;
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
void paths_list(struct tree *tree, struct node *directory, uint64_t after, struct listing *listing);
void paths_announce(struct tree *tree, const struct view *view, struct entry *entry, bool replaced);

/* Under the lock. False when the listing is full. */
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

/* names.c; under the lock */

/* The entry that a name in a writable directory stands for, present or not; with a reference. */
struct entry *name_place(struct tree *tree, const struct name *name, struct error *err);

/* What the name is for the thread that asks. */
enum entry_kind name_kind(struct tree *tree, const struct name *name, const struct entry *entry);
