/* A mirror's stub as a store: its keys are at hand, and its kernels come from source/remote.h. */
#pragma once

#include "base/digest_set.h"
#include "source/mirror.h"
#include "store/store.h"

/* `path` is in a mirror of the directory `remote`. It opens a copy of a pack too. */
struct store *stub_open(const char *path, const char *remote, struct error *err);

/* Whether a read from it may have to wait for the shared filesystem. */
bool store_is_stub(const struct store *store);

/* Fills the empty `keys` with the store_key_digest of each key in a mirror. It does not hang. */
void stub_digest_keys(struct mirror mirror, struct digest_set *keys);
