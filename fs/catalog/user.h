/* Which file in userdb takes each arch's writes, and making it. Under the write lock. */
#pragma once

#include "catalog/layer.h"

/* Follows the files in userdb, but leaves changed layers for stack_scan. */
bool user_sync(struct catalog *catalog, struct error *err);

/* The layer that takes `arch`'s writes, made if need be. EBUSY means "try again". */
struct layer *user_layer(struct catalog *catalog, const struct arch *arch, struct error *err);

bool user_may_write(struct catalog *catalog, const struct arch *arch, struct error *err);

/* The arch's user database if there is one yet, or NULL. */
struct layer *user_chosen_layer(const struct catalog *catalog, const char *arch);

/* The user layer that is the same file, or NULL. The catalog's lock is enough for this one. */
struct layer *user_layer_of_file(const struct catalog *catalog, const struct source_file *file);

/* adopt.c: moves all rows of `from` into `to`, and deletes its file. */
bool adopt_rows(struct layer *from, struct layer *to, struct error *err);
