/*
 * The few files that the fault tests work on, the stores that hold them, and a model of both.
 * Everything is in the working directory. Stores are made and checked with plain SQLite calls.
 */
#pragma once

#include "client.h"

#define USER_DATABASE "user/gfx942130.ukdb"

enum object {
    NOTHING,
    SMALL,
    TUNED,
    LONGER,
    OBJECTS
};

enum file_id {
    BZIP2_KERNEL, /* in the system store */
    ZSTD_KERNEL,  /* likewise */
    OVERRIDDEN,   /* likewise, and at first in the user database too */
    LATE_KERNEL,  /* in a store that comes after mounting */
    DRAFT,        /* a kernel's path whose args no store has */
    PLAIN,
    NEW_PLAIN,
    FILES
};

struct state {
    enum object user[FILES]; /* each file's row in the user database */
    bool draft_is_live;
    bool has_late_store;
};

/* What world_reset leaves, unless it is to have no user database. */
#define USUAL_STATE                                                                                \
    ((struct state){.user = {[OVERRIDDEN] = TUNED, [DRAFT] = SMALL, [PLAIN] = LONGER}})

void world_create(void);
void world_reset(bool with_user_database);

struct span world_bytes(enum object object);
const char *world_path(enum file_id file);
const char *world_args(enum file_id file);

/* What other programs do. */
void world_save_as_miopen(enum file_id file, enum object object);
void world_add_late_store(void);

/* Whether the user database is intact, and holds just these rows, each of them whole. */
bool world_is_stored(const struct state *state, struct error *err);

/* Whether the tree lists just these files, with these bytes. */
bool world_is_shown(struct client *client, const struct state *state, struct error *err);
