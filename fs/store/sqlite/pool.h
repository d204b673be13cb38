/*
 * A store's connections for reading. All pools share one limit: the few connections that were used
 * last keep their page caches, and the others stay open as far as there are descriptors.
 * Callable from any thread.
 */
#pragma once

#include "store/sqlite/sql.h"

struct pool {
    const struct store *store;
    bool schemaless; /* salvage found no header or no schema, so no SQL can run */

    /* Under the lock in pool.c. */
    LIST_HEAD(, connection) idle;
    unsigned busy;
    bool drained;
};

/* Takes over a connection that was made elsewhere. */
void pool_add(struct pool *pool, struct connection *connection);

/* Hold it as AUTO(pool_return). ESTALE once the pool is drained. */
struct connection *pool_take(struct pool *pool, struct error *err);
void pool_return(struct connection **connection);

/* Waits for the connections to come back, and closes them. No more are made. */
void pool_drain(struct pool *pool);
