/* Takes kernels out of a user database, also while MIOpen has it open. For one thread. */
#pragma once

#include "base/digest_set.h"
#include "store/types.h"

/* What database_trim knows a row by. A kernel that is written over gets another id. */
uint64_t database_row(int64_t id, uint64_t key_digest);

/*
 * Deletes these `rows`, and gives the space back. The file and its directory keep their times,
 * which tell of their last use. If it `may_remove` the file, it does so when those are all the rows
 * and no program has it open.
 */
bool database_trim(const char *path, struct digest_set *rows, bool may_remove, struct error *err);
