/*
 * Checks of a store that go further than reading it. Like the rest of store/store.h, they may run
 * on many threads at once. Errors name the cause, but no file.
 */
#pragma once

#include "store/store.h"

/* Gets one line of SQLite's report, which lasts until it returns. False, with `err` set, stops. */
typedef bool damage_visitor(void *context, struct span line, struct error *err);

/* Runs SQLite's integrity check, up to its hundredth complaint. Damage is no failure here. */
bool check_integrity(struct store *store, damage_visitor *visit, void *context, struct error *err);

/* What MIOpen does when it asks for a row. */
enum verdict {
    VERDICT_THROWS,
    VERDICT_LOADS,
    VERDICT_MISSES
};

/*
 * Reads a row of a STORE_MIOPEN store as MIOpen does, which forgives some of what store_fetch and
 * store_decode refuse. Fails only if memory ran out.
 */
bool check_as_miopen(struct store *store, int64_t id, enum verdict *verdict, struct error *err);
