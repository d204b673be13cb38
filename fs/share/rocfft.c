#include "share/rocfft.h"

#include "base/bounds.h"
#include "base/digest_set.h"
#include "share/withdrawn.h"
#include "store/formats/rocfft_cache.h"

#include <stdio.h>

/* Read from the network first, and then written, so that rocFFT never waits for the network. */
#define BATCH_BYTES (16 * MIB)
#define BATCH_KERNELS 256

/* A catalog with its kernels. Zeroed is empty. */
struct listed {
    struct catalog *catalog;
    struct kernels kernels;
};

static void listed_free(struct listed *listed)
{
    kernels_free(&listed->kernels);
    catalog_close(listed->catalog);
}

static bool list(struct listed *listed, enum source_kind kind, const char *path, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec source = {0};
    if (!source_spec_add(&source, kind, path, err))
        return false;
    /* With a userdb, even a missing one, SOURCE need hold no store. */
    listed->catalog = catalog_open(
        &(struct catalog_config){.spec = &source, .userdb = "", .read_only = true}, err);
    if (!listed->catalog ||
        !query_kernels(listed->catalog, QUERY_LOADABLE, NULL, &listed->kernels, err))
        return false;
    kernels_sort_by_store(&listed->kernels);
    return true;
}

/* By the path that it has in a pack. */
static bool is_withdrawn(const struct withdrawals *withdrawn, const struct store_key *key)
{
    char arch[ARCH_SIZE];
    AUTO_BUFFER struct buffer path = {0};
    snprintf(arch, sizeof arch, "%.*s", SPAN_BRIEF(key->arch));
    if (withdrawn->paths.count)
        key_path(NULL, key, arch, false, &path);
    return path.size && withdrawals_have(withdrawn, path.data);
}

/* Adds the kernels of `from` that are neither among `present` nor withdrawn. */
static bool choose(const struct listed *from, struct digest_set *present,
                   const struct withdrawals *withdrawn, struct vector *chosen, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t i = 0; i < from->kernels.list.count; i++) {
        struct store_key key;
        if (!kernel_key(from->catalog, from->kernels.list.items[i], &key, &scratch, err) ||
            (!digest_set_has(present, rocfft_digest(&key)) && !is_withdrawn(withdrawn, &key) &&
             !vector_add(chosen, from->kernels.list.items[i], err)))
            return false;
    }
    return true;
}

bool share_rocfft_publish(const struct outlet *outlet, const char *cache, struct error *err)
{
    AUTO(listed_free) struct listed packs = {0}, own = {0};
    AUTO(withdrawals_free) struct withdrawals withdrawn = {0};
    AUTO(digest_set_free) struct digest_set present = {0};
    AUTO(vector_free) struct vector chosen = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    if (!list(&packs, SOURCE_PACKS, outlet->directory, err) ||
        !withdrawals_read_in(&withdrawn, outlet->directory, err) ||
        !list(&own, SOURCE_PATH, cache, err))
        return false;
    for (size_t i = 0; i < packs.kernels.list.count; i++) {
        struct store_key key;
        if (!kernel_key(packs.catalog, packs.kernels.list.items[i], &key, &scratch, err))
            return false;
        digest_set_add(&present, rocfft_digest(&key));
    }
    return choose(&own, &present, &withdrawn, &chosen, err) &&
           share_write_packs(outlet, own.catalog, &chosen, err);
}

struct survey {
    const struct withdrawals *withdrawn;
    struct digest_set present;
    struct buffer unwanted; /* ids */
};

static void survey_free(struct survey *survey)
{
    digest_set_free(&survey->present);
    buffer_free(&survey->unwanted);
}

static bool survey_row(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct survey *survey = context;
    digest_set_add(&survey->present, rocfft_digest(key));
    if (is_withdrawn(survey->withdrawn, key))
        buffer_add(&survey->unwanted, (struct span){(const char *)&key->id, sizeof key->id});
    return buffer_ok(&survey->unwanted, err);
}

static bool survey_cache(const char *path, struct survey *survey, struct error *err)
{
    AUTO(rocfft_cache_close) struct rocfft_cache *cache = rocfft_cache_open(path, false, err);
    if (!cache)
        return err->code == ENOENT;
    if (!rocfft_cache_scan(cache, survey_row, survey, err))
        return false;
    for (size_t at = 0; at < survey->unwanted.size; at += sizeof(int64_t)) {
        int64_t id;
        memcpy(&id, survey->unwanted.data + at, sizeof id);
        if (!rocfft_cache_remove_copy(cache, id, err))
            return false;
    }
    return true;
}

struct batch {
    struct kernel *kernels[BATCH_KERNELS];
    struct loaded_kernel loaded[BATCH_KERNELS];
    size_t count, bytes;
};

static void batch_free(struct batch *batch)
{
    while (batch->count)
        loaded_kernel_free(&batch->loaded[--batch->count]);
    batch->bytes = 0;
}

static bool write_batch(const struct rocfft_exchange *exchange, struct catalog *catalog,
                        const struct batch *batch, struct error *err)
{
    if (!batch->count)
        return true;
    AUTO(rocfft_cache_close)
    struct rocfft_cache *cache = rocfft_cache_open(exchange->cache, true, err);
    AUTO_BUFFER struct buffer scratch = {0};
    size_t count = 0;
    if (!cache || !rocfft_cache_begin(cache, err))
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        struct store_key key;
        bool added;
        if (!kernel_key(catalog, batch->kernels[i], &key, &scratch, err) ||
            !rocfft_cache_add_copy(cache, &key, buffer_span(&batch->loaded[i].object), &added, err))
            return false;
        count += added;
    }
    if (!rocfft_cache_commit(cache, err))
        return false;
    *exchange->count += count;
    return true;
}

static bool is_for(const struct gpus *gpus, const char *arch)
{
    for (size_t i = 0; i < gpus->count; i++) {
        const char *own = gpus->list[i].target.arch;
        if (span_is(span_head(span_of(own), strcspn(own, "_")), arch))
            return true;
    }
    return gpus->count == 0;
}

bool share_rocfft_take(const struct rocfft_exchange *exchange, const struct gpus *gpus,
                       struct error *err)
{
    if (access(exchange->directory, F_OK) != 0 && errno == ENOENT)
        return true;
    AUTO(listed_free) struct listed packs = {0};
    AUTO(withdrawals_free) struct withdrawals withdrawn = {0};
    AUTO(survey_free) struct survey survey = {.withdrawn = &withdrawn};
    AUTO(vector_free) struct vector chosen = {0};
    AUTO(batch_free) struct batch batch = {0};
    if (!list(&packs, SOURCE_PACKS, exchange->directory, err) ||
        !withdrawals_read_in(&withdrawn, exchange->directory, err) ||
        !survey_cache(exchange->cache, &survey, err) ||
        !choose(&packs, &survey.present, &withdrawn, &chosen, err))
        return false;
    for (size_t i = 0; i < chosen.count; i++) {
        struct loaded_kernel *loaded = &batch.loaded[batch.count];
        /* rocFFT compiles what is damaged or gone. */
        if (!is_for(gpus, kernel_arch(chosen.items[i])) ||
            !kernel_load(packs.catalog, chosen.items[i], loaded, err))
            continue;
        batch.kernels[batch.count++] = chosen.items[i];
        batch.bytes += loaded->object.size;
        if (batch.count < BATCH_KERNELS && batch.bytes < BATCH_BYTES)
            continue;
        if (!write_batch(exchange, packs.catalog, &batch, err))
            return false;
        batch_free(&batch);
    }
    return write_batch(exchange, packs.catalog, &batch, err);
}
