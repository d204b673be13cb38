/*
 * rocFFT's user cache, beside a running rocFFT. Keys are as the store format spells them. A row
 * that was copied in has the timestamp 0, which tells it from one that rocFFT compiled here.
 * For one thread.
 */
#pragma once

#include "store/types.h"

struct rocfft_cache;

/* Refuses with ENOENT if it is missing and not to be made. */
struct rocfft_cache *rocfft_cache_open(const char *path, bool make, struct error *err);
void rocfft_cache_close(struct rocfft_cache **cache);

/* Reads no code, and gives no info. */
bool rocfft_cache_scan(struct rocfft_cache *cache, store_visitor *visit, void *context,
                       struct error *err);
bool rocfft_cache_is_copy(struct rocfft_cache *cache, int64_t id);

/* rocFFT waits 5 seconds for a transaction to end, and then goes without its cache. */
bool rocfft_cache_begin(struct rocfft_cache *cache, struct error *err);
bool rocfft_cache_commit(struct rocfft_cache *cache, struct error *err);

/* Leaves a row that is there alone, and passes over a key that is none of rocFFT's. */
bool rocfft_cache_add_copy(struct rocfft_cache *cache, const struct store_key *key,
                           struct span code, bool *added, struct error *err);
bool rocfft_cache_remove_copy(struct rocfft_cache *cache, int64_t id, struct error *err);

/* The same for a key in any store. */
uint64_t rocfft_digest(const struct store_key *key);
