#include "export/pack.h"

#include "base/arena.h"

/* A prime above any count of rows, so its multiples visit each of them once, out of order. */
#define SAMPLE_STRIDE UINT64_C(2654435761)
#define SAMPLE_READS_MAX 8192

struct keyed_kernel {
    struct kernel *kernel;
    struct span name, args;
};

static int by_key(const void *left, const void *right)
{
    const struct keyed_kernel *a = left, *b = right;
    int order = strcmp(kernel_arch(a->kernel), kernel_arch(b->kernel));
    order = order ? order : span_compare(a->name, b->name);
    return order ? order : span_compare(a->args, b->args);
}

static bool sort_by_key(struct catalog *catalog, const struct vector *kernels,
                        struct vector *sorted, struct error *err)
{
    AUTO(arena_free) struct arena arena = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    for (size_t i = 0; i < kernels->count; i++) {
        struct store_key key;
        if (!kernel_key(catalog, kernels->items[i], &key, &scratch, err))
            return false;
        struct keyed_kernel *keyed = arena_take(&arena, sizeof *keyed + key.name.size, err);
        if (!keyed || !vector_add(sorted, keyed, err))
            return false;
        struct span name = {memcpy(keyed + 1, key.name.data, key.name.size), key.name.size};
        *keyed = (struct keyed_kernel){kernels->items[i], name, key.args};
    }
    vector_sort(sorted, by_key);
    for (size_t i = 0; i < sorted->count; i++)
        sorted->items[i] = ((struct keyed_kernel *)sorted->items[i])->kernel;
    return true;
}

struct sampling {
    struct pack_sample *sample;
    uint64_t bytes;
};

static bool add_to_sample(void *context, const struct export_item *item,
                          const struct store_key *key, struct error *err)
{
    (void)key;
    struct sampling *sampling = context;
    struct span object = buffer_span(&item->loaded.object);
    sampling->bytes += object.size;
    return pack_sample_add(sampling->sample, object, item->loaded.blob.info.md5) ||
           refuse(err, ECANCELED);
}

/* Trains the pack's dictionary on a sample of the kernels. */
static struct pack_writer *begin(const struct exporter *exporter, const struct vector *kernels,
                                 struct newfile_place place, int level, struct error *err)
{
    AUTO(vector_free) struct vector chosen = {0};
    for (size_t i = 0; i < kernels->count && i < SAMPLE_READS_MAX; i++)
        if (!vector_add(&chosen, kernels->items[i * SAMPLE_STRIDE % kernels->count], err))
            return NULL;
    static const struct export_format format = {sizeof(struct export_item), NULL, add_to_sample,
                                                false};
    AUTO(pack_sample_free) struct pack_sample sample = {0};
    struct sampling sampling = {&sample, 0};
    struct exporter trial = {exporter->catalog, exporter->policy, .quiet = true};
    if (!export_each(&trial, &chosen, &format, &sampling, err) && err->code != ECANCELED)
        return NULL;
    uint64_t bytes = trial.written ? sampling.bytes / trial.written * kernels->count : 0;
    const struct pack_options options = {.sample = &sample, .bytes = bytes, .level = level};
    return pack_writer_begin(place, &options, err);
}

/* Its object is replaced by the compressed frame. */
struct pack_item {
    struct export_item item;
    struct pack_identity identity;
};

static bool compress(void *writer, struct export_item *item, struct error *err)
{
    struct pack_object object = {0};
    blob_free(&item->loaded.blob);
    bool compressed = pack_compress(writer, item->worker, buffer_span(&item->loaded.object),
                                    item->loaded.blob.info.md5, &object, err);
    buffer_free(&item->loaded.object);
    item->loaded.object = object.frame;
    ((struct pack_item *)item)->identity = object.identity;
    return compressed;
}

static bool add(void *writer, const struct export_item *item, const struct store_key *key,
                struct error *err)
{
    struct pack_object object = {((const struct pack_item *)item)->identity, item->loaded.object};
    return pack_add(writer, key, &object, err);
}

bool export_pack(struct exporter *exporter, const struct vector *kernels,
                 struct newfile_place place, int level, struct error *err)
{
    static const struct export_format format = {sizeof(struct pack_item), compress, add, false};
    AUTO(vector_free) struct vector sorted = {0};
    size_t before = exporter->written;
    if (!sort_by_key(exporter->catalog, kernels, &sorted, err))
        return false;
    AUTO(cleanup_pack_writer)
    struct pack_writer *writer = begin(exporter, &sorted, place, level, err);
    return writer && export_each(exporter, &sorted, &format, writer, err) &&
           (exporter->written > before ||
            fail_at(err, ENODATA, place.path, "there is no kernel to pack")) &&
           pack_finish(writer, err);
}
