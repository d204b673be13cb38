/*
 * Writes a user database the way MIOpen would: its exact schema, WAL mode, bzip2 or raw blobs.
 *
 * The store is STORE_WRITABLE, and has one writer at a time. Nothing here waits for another
 * program's lock: it fails with EBUSY, and the caller tries again. Every error names the file.
 */
#pragma once

#include "store/types.h"

/*
 * Hashes and compresses an object for store_insert, and frees it. Any thread may. What a person
 * writes, rather than MIOpen, is marked `by_hand`, so that it is never pruned. MIOpen's table has
 * no column to spare, so the mark is bzip2's block size: 8, where MIOpen always takes 9.
 */
bool blob_encode(struct buffer *object, bool by_hand, struct blob *blob, struct error *err);

/* Also true for a raw blob, which has no room for the mark. */
bool blob_may_be_by_hand(const struct blob *blob);

/* Gives an existing file that store_open calls CAUSE_EMPTY its schema. */
bool store_prepare(const char *path, struct error *err);

/* A commit survives a killed process, and if `durable`, a power cut. */
bool store_begin(struct store *store, bool durable, struct error *err);
bool store_commit(struct store *store, struct error *err);

/* Does nothing outside a transaction. */
void store_rollback(struct store *store);

/* These two replace the rows of the new key, and set its id, which is higher than any other. */
bool store_insert(struct store *store, struct store_key *key, const struct blob *blob,
                  struct error *err);
bool store_copy(struct store *store, const struct store_key *from, struct store_key *to,
                struct error *err);

bool store_delete(struct store *store, struct span name, struct span args, struct error *err);

/* Deletes the rows of `name` whose args start with `prefix`, which is ASCII, but not `keep`. */
bool store_delete_prefixed(struct store *store, struct span name, const char *prefix,
                           const struct store_key *keep, struct error *err);

/* Makes every commit so far survive a power cut. */
bool store_sync(struct store *store, struct error *err);

/*
 * Empties the WAL into the database, so that a copy of the one file is complete and no stale WAL
 * can meet a file that is moved into its place. It does no I/O if the last commit or store_check
 * saw an empty WAL. False if another connection is in the way: call it again later.
 */
bool store_checkpoint(struct store *store);

/* Outside a transaction: gives the file's free pages back. Writers wait while it copies all rows.
 */
bool store_vacuum(struct store *store, struct error *err);

/* How much that would free, as of the last checkpoint. For a store of any access. */
uint64_t store_free_bytes(const struct store *store);

/* Deletes the database and the files beside it. A transaction keeps other writers out meanwhile. */
bool store_destroy(struct store *store, struct error *err);
