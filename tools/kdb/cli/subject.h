/* The one kernel that a command is about: SOURCE and PATH, or a file alone. For one thread. */
#pragma once

#include "kdb/cli/command.h"
#include "kdb/cli/files.h"

/* Zeroed is empty. */
struct subject {
    struct files files;
    const struct tree_file *file; /* it has no `kernel` if it is alone */
    struct loaded_kernel loaded;

    /* Of a file alone. In a mount, or extracted from one, it has attributes. */
    struct tree_file alone;
    struct buffer attributes[ATTRIBUTES];
    char arch[ARCH_SIZE];
};

#define AUTO_SUBJECT AUTO(subject_free)

void subject_free(struct subject *subject);

/* By its first bytes: whether it is a code object or a bundle, rather than a store. */
bool subject_is_code(const char *path);

/* Returns an exit status. A kernel of a store is not loaded yet. */
int subject_open(struct subject *subject, const struct call *call, struct error *err);
bool subject_open_alone(struct subject *subject, const char *path, struct error *err);

/* Says so if a file alone has code for other GPUs than `arch` too. subject_open does this itself.
 */
void subject_tell_of_others(const struct subject *subject);

/* Fills `loaded`. */
bool subject_load(struct subject *subject, struct error *err);

/* Takes only the key, from the attributes of the file at `path`. False if they lack it. */
bool subject_read_key(struct subject *subject, const char *path);

/* Reads a file, a pipe, or for "-" standard input, into the empty `bytes`. */
bool subject_read_file(const char *path, size_t limit, struct buffer *bytes, struct error *err);
