/* Takes kernels out of an identity's directory, beside any jobs and folds. For one thread. */
#pragma once

#include "base/digest_set.h"
#include "base/vector.h"

/*
 * Puts a pack without the `unwanted` keys, by their store_key_digest, in the place of the pack
 * `name`. It is no failure if that has been folded meanwhile.
 */
bool share_prune_pack(const char *directory, const char *name, struct digest_set *unwanted,
                      struct error *err);

/*
 * Removes the packs in `names`, the records and the times of use, but no file that was placed by
 * hand. What was withdrawn stays so.
 */
bool share_remove(const char *directory, const struct vector *names, struct error *err);
