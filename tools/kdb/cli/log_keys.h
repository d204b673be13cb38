/* The keys that a MIOpen log mentions. For one thread. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

/* One allocation. */
struct logged_key {
    struct span name, args;
    bool is_ended;    /* by its -mcpu=. If not, `args` is the rest of one line */
    bool is_altered;  /* its white space is known not to be MIOpen's */
    bool is_doubtful; /* other text may have come between its lines */
    bool hit, missed; /* what the log says of it, if anything */

    /* log_match sets these. */
    bool found;
    const char *trouble; /* what is wrong with the log, so that nothing can be said; or NULL */
};

/* A hit of the preloaded library under KDBFS_LOG, which names a file of `.miopen/cache`. */
struct logged_hit {
    bool found;
    char path[]; /* "gfx942/<md5 of args>/source.o" */
};

/* Zeroed is empty. */
struct logged_keys {
    struct vector keys, hits; /* each once, in the log's order */
    struct table key_table, hit_table;
    size_t bytes;
    bool keeps_spaces; /* some key has two in a row, as MIOpen's mostly have */
};

/* A log_text_visitor. */
bool logged_keys_add(void *log, struct span piece, struct error *err);

/* A log that mentions no key is an error. */
bool logged_keys_read(struct logged_keys *log, const char *path, struct error *err);

struct logged_key *logged_keys_find(struct logged_keys *log, struct span name, struct span args);
struct logged_hit *logged_hits_find(struct logged_keys *log, struct span path);
void logged_keys_free(struct logged_keys *log);
