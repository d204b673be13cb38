/* Reads find and tuning files, text or SQLite. A bad line costs only itself. For one thread. */
#pragma once

#include "tuning/line.h"
#include "tuning/set.h"

#define TUNING_FILE_MAX (2048 * MIB)

/* The spans last as long as the set. */
struct tuning_fault {
    const char *path;
    const struct tuning_file *file;
    size_t number;         /* of the line or row, from 1 */
    struct span text, key; /* the key has no data if the line has none */
    enum line_effect effect;
    const char *cause;
    bool is_kept; /* the record is in the set all the same */
};

/* Zeroed hears nothing. */
struct tuning_listener {
    void (*on_fault)(void *context, const struct tuning_fault *fault);
    void *context;
};

/* Adds the records of `text`, which must outlast the set. Of two with one key, the first wins. */
bool tuning_parse(struct tuning_set *set, struct tuning_file *file, const char *path,
                  struct span text, struct tuning_listener listener, struct error *err);

/* Whether a file holds find or tuning records, by its content, else by its name. */
bool tuning_probe(const char *path);

/* Adds the file under the last part of `path`, which the set must not have yet. */
bool tuning_read(struct tuning_set *set, const char *path, struct tuning_listener listener,
                 struct error *err);
