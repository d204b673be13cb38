/* The keys that a MIOpen log mentions. For one thread. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

/* One allocation. */
struct logged_key {
    struct span name, args;
    bool found; /* for the caller to set */
};

/* Zeroed may be freed. */
struct logged_keys {
    struct vector keys; /* each once, in the log's order */
    struct table table;
};

/* `path` is "-" for standard input. A log that mentions no key is an error. */
bool logged_keys_read(struct logged_keys *log, const char *path, struct error *err);
struct logged_key *logged_keys_find(struct logged_keys *log, struct span name, struct span args);
void logged_keys_free(struct logged_keys *log);
