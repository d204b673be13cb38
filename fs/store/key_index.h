/*
 * The keys of some stores in one sorted block that can be mapped, so that finding them costs no
 * scan. Such a file is disposable: it is in this machine's byte order, and one that is not valid is
 * made again. Once made or loaded, an index may be read by any thread.
 */
#pragma once

#include "store/types.h"

/* Zeroed is empty. */
struct key_index {
    struct span bytes;
    bool mapped;
    struct buffer owned; /* `bytes`, unless they are mapped or borrowed */
    uint64_t tag;        /* its maker's, to tell whether it is current */
    struct span note;    /* likewise */
    uint32_t count;      /* of distinct keys; the rows that those hide have higher numbers */
};

struct indexed_row {
    struct store_key key;
    uint32_t origin;  /* its maker's number for the store; the lowest wins */
    uint32_t beneath; /* the number of the next row with this key, or 0 */
    bool has_info;
    struct object_info info;
};

/* Zeroed is empty. */
struct key_index_builder {
    struct buffer entries, text;
};

void key_index_builder_free(struct key_index_builder *builder);

/* `info` may be NULL. */
bool key_index_add(struct key_index_builder *builder, uint32_t origin, const struct store_key *key,
                   const struct object_info *info, struct error *err);

bool key_index_finish(struct key_index_builder *builder, uint64_t tag, const char *note,
                      struct key_index *index, struct error *err);

bool key_index_probe(struct span head);

/* These two are false for what is no valid index. The first borrows `bytes`, which are aligned. */
bool key_index_read(struct key_index *index, struct span bytes);
bool key_index_load(struct key_index *index, const char *path);
void key_index_free(struct key_index *index);

struct indexed_row key_index_row(const struct key_index *index, uint32_t number);

/* Of those, only what laying out an image needs for every key. */
void key_index_text(const struct key_index *index, uint32_t number, struct span *name,
                    struct span *args);

/* The largest among the key's rows, or UINT32_MAX if one has no info. */
uint32_t key_index_size(const struct key_index *index, uint32_t number);

bool key_index_find(const struct key_index *index, const struct store_key *key, uint32_t *number);
