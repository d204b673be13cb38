/* The tree paths of the kernels, or keys of the records, that are never to be shared again. For one
 * thread. */
#pragma once

#include "catalog/query.h"
#include "share/share_dir.h"

#define WITHDRAWN_FILE "withdrawn"

/* Zeroed is empty. */
struct withdrawals {
    struct buffer text;
    struct vector paths; /* sorted; within `text` */
};

bool withdrawals_read(struct withdrawals *list, const struct share_dir *dir, struct error *err);

/* The same by the directory's path, which may be missing. */
bool withdrawals_read_in(struct withdrawals *list, const char *directory, struct error *err);
void withdrawals_free(struct withdrawals *list);
bool withdrawals_have(const struct withdrawals *list, const char *path);

/* Adds `kernel` to `kept` unless it is withdrawn. */
bool withdrawals_filter(const struct withdrawals *list, struct kernel *kernel, struct vector *kept,
                        struct error *err);

/* Appends `path` unless it is there, and syncs. */
bool withdrawals_add(const struct share_dir *dir, const char *path, struct error *err);
