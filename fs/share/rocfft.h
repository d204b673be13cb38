/*
 * rocFFT's kernels, as ordinary packs in DIR/.rocfft. Their keys hold rocFFT's versions, so all
 * identities share them, and no identity can have that name. Any step may hang. For one thread.
 */
#pragma once

#include "miopen/gpus.h"
#include "share/publish.h"

struct rocfft_exchange {
    const char *directory; /* DIR/.rocfft */
    const char *cache;     /* rocFFT's file on this node */
    _Atomic size_t *count; /* grows with the kernels that have been taken */
};

/* Adds the rows that no pack has, and that are not withdrawn. */
bool share_rocfft_publish(const struct outlet *outlet, const char *cache, struct error *err);

/* Copies in what the cache lacks, for `gpus` if any is known, and removes withdrawn copies. */
bool share_rocfft_take(const struct rocfft_exchange *exchange, const struct gpus *gpus,
                       struct error *err);
