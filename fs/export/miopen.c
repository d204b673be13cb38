#include "export/miopen.h"

#include "object/xnack.h"
#include "store/sqlite/writer.h"

#define SAMPLE_SIZE 256

enum fitness {
    FITNESS_REFUSED, /* built for the other XNACK mode than the arch's, which the runtime refuses */
    FITNESS_USABLE,
    FITNESS_BARE, /* MIOpen loads it already */
    FITNESSES
};

/* `args` without the features of a final "-mcpu=gfx942:xnack-". */
static struct span bare_args(struct span args)
{
    const char *space = args.size ? memrchr(args.data, ' ', args.size) : NULL;
    struct span word = space ? span_skip(args, (size_t)(space + 1 - args.data)) : args;
    const char *colon = span_starts(word, "-mcpu=gfx") ? memchr(word.data, ':', word.size) : NULL;
    return colon ? span_head(args, (size_t)(colon - args.data)) : args;
}

static enum fitness fitness_of(const struct store_key *key)
{
    struct span features = span_skip(key->args, bare_args(key->args).size);
    if (features.size == 0)
        return FITNESS_BARE;
    return xnack_agree(xnack_of_id(features), xnack_of_arch(key->arch.data)) ? FITNESS_USABLE
                                                                             : FITNESS_REFUSED;
}

static int lowest_rank_first(const void *left, const void *right, void *catalog)
{
    const struct kernel *a = *(void *const *)left, *b = *(void *const *)right;
    return kernel_outranks(catalog, a, b) - kernel_outranks(catalog, b, a);
}

/* The writer keeps the last row of a key. */
static bool sort_fittest_last(struct catalog *catalog, const struct vector *kernels,
                              struct vector *sorted, struct error *err)
{
    AUTO_BUFFER struct buffer scratch = {0};
    for (enum fitness fitness = 0; fitness < FITNESSES; fitness++) {
        size_t first = sorted->count;
        for (size_t i = 0; i < kernels->count; i++) {
            struct store_key key;
            if (!kernel_key(catalog, kernels->items[i], &key, &scratch, err) ||
                (fitness_of(&key) == fitness && !vector_add(sorted, kernels->items[i], err)))
                return false;
        }
        if (sorted->count > first)
            qsort_r(sorted->items + first, sorted->count - first, sizeof *sorted->items,
                    lowest_rank_first, catalog);
    }
    return true;
}

static bool encode(void *context, struct export_item *item, struct error *err)
{
    enum miopen_encoding encoding = ((const struct miopen_export *)context)->encoding;
    struct blob *blob = &item->loaded.blob;
    struct buffer *object = &item->loaded.object;
    /* A size of 0 means raw to MIOpen, so an empty object cannot stay compressed. */
    if (encoding == MIOPEN_RAW || object->size == 0 ||
        (encoding == MIOPEN_AS_STORED && blob->codec == CODEC_RAW)) {
        blob_free(blob);
        blob->bytes = *object;
        blob->codec = CODEC_RAW;
        *object = (struct buffer){0};
    } else if (blob->codec != CODEC_BZIP2) {
        blob_free(blob);
        return blob_encode(object, false, blob, err);
    }
    buffer_free(object);
    return true;
}

static bool add(void *context, const struct export_item *item, const struct store_key *key,
                struct error *err)
{
    struct miopen_export *miopen = context;
    struct span args = miopen->bare_mcpu ? bare_args(key->args) : key->args;
    miopen->rewritten += args.size != key->args.size;
    return miopen_writer_add(miopen->writer, key->name, args, &item->loaded.blob, err);
}

bool export_miopen(struct exporter *exporter, const struct vector *kernels,
                   struct miopen_export *miopen, struct error *err)
{
    static const struct export_format format = {sizeof(struct export_item), encode, add, true};
    AUTO(vector_free) struct vector sorted = {0};
    return (!miopen->bare_mcpu || sort_fittest_last(exporter->catalog, kernels, &sorted, err)) &&
           export_each(exporter, miopen->bare_mcpu ? &sorted : kernels, &format, miopen, err);
}

static bool check_fit(void *catalog, struct export_item *item, struct error *err)
{
    bool fits = kernel_fits(catalog, item->kernel, buffer_span(&item->loaded.object));
    loaded_kernel_free(&item->loaded);
    return fits || refuse(err, ENOEXEC);
}

bool export_may_link(struct catalog *catalog, const struct vector *kernels)
{
    static const struct export_format format = {sizeof(struct export_item), check_fit, NULL, false};
    enum xnack mode = kernels->count ? xnack_of_arch(kernel_arch(kernels->items[0])) : XNACK_ANY;
    size_t stride = mode == XNACK_ON ? 1 : 1 + kernels->count / SAMPLE_SIZE;
    AUTO(vector_free) struct vector sample = {0};
    struct error ignored;
    for (size_t i = 0; mode != XNACK_ANY && i < kernels->count; i += stride)
        if (!vector_add(&sample, kernels->items[i], &ignored))
            return false;
    struct exporter exporter = {.catalog = catalog, .policy = EXPORT_INTACT, .quiet = true};
    return export_each(&exporter, &sample, &format, catalog, &ignored);
}
