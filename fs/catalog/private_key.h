/*
 * The rows of drafts and plain files, which MIOpen never asks for. Format version 1:
 *
 *   kernel_name   the path below the arch
 *   kernel_args   kdbfs:1:path=<arch>/<path>, then any of ;flaw= ;gpu= ;name= ;md5= ;args=
 *
 * Paths and values are percent-encoded ASCII. A reader skips fields that it does not know, and
 * leaves rows of other versions alone. docs/formats.md has the rest.
 */
#pragma once

#include "catalog/row.h"

#define PRIVATE_KEY_VERSION_PREFIX PRIVATE_KEY_PREFIX "1:"

/* A decoded kernel_args. A field that was absent has no data. */
struct private_key_fields {
    struct buffer arch, path, name, args;
    struct md5 md5;
    bool has_md5;
    enum flaw flaw;
    struct gpu_name gpu;
};

void private_key_fields_free(struct private_key_fields *fields);

/* EINVAL if the row is malformed or of another version. Needs no lock. */
bool private_key_parse(const struct store_key *key, struct private_key_fields *fields,
                       struct error *err);

/* Appends the kernel_name of the private rows at `entry`. Needs no lock. */
void private_key_name(const struct entry *entry, struct buffer *name);

/* Just a stored key, with an empty hint: for rows of other formats. Needs no lock. */
struct private_key *private_key_of(const struct store_key *key, struct error *err);

/* The rest need the catalog's lock. A private key has references to what its hint names. */

void private_key_free(struct catalog *catalog, struct private_key *private_key);

/* For a file that is about to be stored. */
struct private_key *private_key_compose(const struct entry *entry, const struct key_hint *hint,
                                        struct error *err);

/* For a stored row. The catalog learns what it says of a key. */
struct private_key *private_key_restore(struct catalog *catalog, struct arch *arch,
                                        const struct store_key *key,
                                        const struct private_key_fields *fields, struct error *err);
