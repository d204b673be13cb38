/* What the files of `kdb find` share. For one thread, except where it says otherwise. */
#pragma once

#include "base/buffer.h"
#include "base/table.h"
#include "kdb/cli/live_files.h"

/* A key that a log mentions. One allocation. */
struct logged_key {
    struct span name, args;
    bool found; /* the caller's */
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

/* A kernel's name as a profiler prints it. It borrows the text. */
struct symbol {
    struct span whole;    /* without ".kd" */
    struct span function; /* without return type, scopes, template arguments and parameters */
};

struct symbol symbol_parse(struct span text);

/* Whether it can mean the entry point `name`, which may be mangled. From any thread. */
bool symbol_matches(const struct symbol *symbol, struct span name);

/* Counts compiler options over several sets of args, which it borrows. Zeroed may be freed. */
struct option_tally {
    struct table table;
    size_t sets;
};

bool option_tally_add(struct option_tally *tally, struct span args, struct error *err);

/* Takes the next option that some set lacks off `args`, which was added. False at the end. */
bool option_tally_next_distinct(struct option_tally *tally, struct span *args, struct span *option);
void option_tally_free(struct option_tally *tally);

/* Both sort `found`, a list of `struct tree_file`, and also report the keys that were not found. */
bool found_print_text(struct vector *found, const struct logged_keys *log, struct error *err);
bool found_print_json(struct vector *found, const struct logged_keys *log, struct error *err);
