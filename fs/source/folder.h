/* The names in one directory that matter, read again only when it changes. One thread at a time. */
#pragma once

#include "base/resolve.h"
#include "base/vector.h"

#define PACK_PATTERN "*.[kK][dD][bB][zZ]"

/* Set `path` and `purpose`, and zero the rest. */
struct folder {
    char *path;
    enum purpose purpose;
    const char *only_version; /* optional, borrowed: no other version counts; "" for none */
    bool is_volatile;         /* optional: only packs count, which go and come meanwhile */
    char *real;               /* NULL while the directory is missing */
    bool absent;              /* it was missing, with no link on the way */
    struct stat status;
    bool settled;           /* old enough that any change would alter its times */
    struct vector stores;   /* names, in folder_order */
    struct vector versions; /* names that look like "3.2.0.", sorted */
    bool has_system_store;
    unsigned generation; /* goes up whenever the directory is read or lost */
};

void folder_free(struct folder *folder);

/*
 * A directory that is missing, or that resolving refuses, has no names; the refusal is a failure
 * too. After any other failure the old names stay.
 */
bool folder_refresh(struct folder *folder, struct error *err);

/* As resolve_path, for a name in a folder that is there. */
char *folder_resolve(const struct folder *folder, const char *name, struct stat *status,
                     struct error *err);

/* Orders names by precedence: user databases first, then by name. */
int folder_order(const void *a, const void *b);

/* Each by the name alone. A system store is MIOpen's, so not rocFFT's. */
bool folder_is_version(const char *name);
bool folder_is_store(const char *name);
bool folder_is_system_store(const char *name);
bool folder_is_user_database(const char *name);

/* Whether it is a name of share/share_dir.h. Those end in a random number, and keep their bytes. */
bool folder_is_published(const char *name);
bool folder_is_folded_pack(const char *name); /* of those, one that has replaced others */
