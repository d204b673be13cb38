/*
 * The `user.kdb.*` attributes of a file in the mount. The caller has a reference to the row, and
 * holds no lock.
 */
#pragma once

#include "catalog/query.h"

#define ATTRIBUTE_PREFIX "user.kdb."

/* What the values come from. It owns nothing. */
struct attributed {
    struct row *row;        /* NULL while the file has unsaved changes */
    struct span name, args; /* no data if unknown */
    enum row_state state;
};

/* ATTRIBUTES for any other name. */
enum attribute attribute_named(const char *name);

bool attribute_exists(struct catalog *catalog, const struct attributed *file,
                      enum attribute attribute);

/* Appends the value of one that exists. It may read the row. */
bool attribute_get(struct catalog *catalog, const struct attributed *file, enum attribute attribute,
                   struct buffer *value, struct error *err);
