/*
 * Writes a new pack, which appears whole or not at all (store/sqlite/newfile.h). Only pack_compress
 * may run on other threads, beside pack_add.
 */
#pragma once

#include "store/formats/pack_dictionary.h"
#include "store/sqlite/newfile.h"
#include "store/types.h"

struct pack_writer;

struct pack_options {
    const struct pack_sample *sample;
    uint64_t bytes; /* about how large all the objects are together */
    int level;      /* zstd's, up to PACK_LEVEL_MAX; 0 chooses by `bytes` */
};

struct pack_writer *pack_writer_begin(struct newfile_place place,
                                      const struct pack_options *options, struct error *err);

/* Tells equal objects. The md5 alone would not: collisions are easy to make. */
struct pack_identity {
    struct md5 md5;
    uint64_t digest, size;
};

/* An object on its way into the pack. The caller frees `frame`. */
struct pack_object {
    struct pack_identity identity;
    struct buffer frame; /* empty if the pack has an equal object already */
};

/* `md5` is that of `bytes`, and `worker` is a parallel_item's. */
bool pack_compress(struct pack_writer *writer, unsigned worker, struct span bytes, struct md5 md5,
                   struct pack_object *object, struct error *err);

/* Keys come in the order of arch, name and args; the id is ignored. Args outlast the writer. */
bool pack_add(struct pack_writer *writer, const struct store_key *key,
              const struct pack_object *object, struct error *err);

bool pack_finish(struct pack_writer *writer, struct error *err);

/* Deletes what was not finished. NULL is allowed. */
void pack_writer_close(struct pack_writer *writer);

static inline void cleanup_pack_writer(struct pack_writer **writer)
{
    pack_writer_close(*writer);
}
