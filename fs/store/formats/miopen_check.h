/* What MIOpen would make of a store or a row. Callable from any thread. */
#pragma once

#include "store/types.h"

/* What MIOpen does when it asks for a row. */
enum verdict {
    VERDICT_THROWS,
    VERDICT_LOADS,
    VERDICT_MISSES
};

/*
 * For a loadable store. MIOpen forgives some of what store_fetch and store_decode refuse. Fails
 * only if memory ran out.
 */
bool check_as_miopen(struct store *store, int64_t id, enum verdict *verdict, struct error *err);

/* Whether the header of the file at the resolved `path` asks for a write-ahead log. */
bool journal_is_wal(const char *path);

/* The same with no -wal file beside it: it was closed cleanly, or copied without that file. */
bool journal_is_missing(const char *path);

/* Whether MIOpen can open this store's file as a system store, wherever it lies. */
bool store_is_plain(const struct store *store);
