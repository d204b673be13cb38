/*
 * The tree's state, and its nodes. "The lock" in this folder is the catalog's. It guards every
 * field here unless a comment says otherwise, and the functions here need it.
 */
#pragma once

#include "base/audience.h"
#include "tree/spool.h"
#include "tree/view.h"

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
    bool is_directory;            /* fixed */
    bool has_negative_dentry : 1; /* the kernel may have cached "no such name" here */
    bool invalidation_queued : 1;
    bool being_pushed : 1; /* nobody may write meanwhile, or the old bytes would land on the new */
};

/* The start of a node whose file is no row. */
struct computed_node {
    struct node node;
    uint64_t size;
    const char *link; /* its target, if it is a symbolic link; fixed */
    struct audience readers;
    bool outdated; /* a new one might have more readers */
};

/* What an open file has on top of its node. */
struct file {
    struct lock lock; /* guards the spool */
    struct spool spool;

    unsigned opens;
    unsigned writers;  /* those of the opens that may change it */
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
    struct lock large_save; /* bounds memory: a save holds its whole file */

    struct ahead *ahead; /* or NULL */
    pthread_cond_t push_ended;
    unsigned pushing_reads; /* in readahead_push */
    uint64_t prefetched, prefetched_used, prefetched_wasted, pushed;

    TAILQ_HEAD(whiteout_list, whiteout) whiteouts; /* oldest first */
    struct vector versions;                        /* names that version_make was given */

    struct {
        STAILQ_HEAD(, invalidation) queue;
        pthread_cond_t has_work, progressed;
        uint64_t queued, sent;
        bool stopped, lost_one;
    } invalidations;

    struct {
        struct lock lock;
        const struct arch *arch; /* NULL if there is none */
        struct md5 bundle;
        struct buffer elf;
    } unwrapped; /* the last bundle that elf_view read */
};

/* A listed node with one reference. */
struct node *node_new(const struct view *view, struct entry *entry, bool is_directory,
                      struct error *err);

/* The listed node of a view at an entry, or NULL. */
struct node *node_at(const struct view *view, const struct entry *entry, bool is_directory);
struct node *node_ref(struct node *node);
void node_unref(struct tree *tree, struct node *node, uint64_t count);

/* Without the lock. NULL at the top of a view. */
struct arch *node_arch(struct tree *tree, const struct node *node);

void node_set_row(struct tree *tree, struct node *node, struct row *row);
void node_move(struct tree *tree, struct node *node, struct entry *to);

/* Gives every node of a view at `entry` a new state, unless it is unlinked already. */
void nodes_retire(const struct view *view, const struct entry *entry, enum node_state state);

/* Passes a listed file's meta on to its entry, where it outlives the node. */
void node_keep_meta(const struct node *node);

uint64_t node_inode(const struct view *view, uint64_t inode);

static inline bool node_is_computed(const struct node *node)
{
    return node->view->compute && !node->is_directory;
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
