#include "store/formats/pack_dictionary.h"

#include "base/bounds.h"

#include <zdict.h>

#define SAMPLE_MAX (12 * MIB)
#define SAMPLE_OBJECTS_MAX 4096
#define SAMPLE_OBJECT_MAX (MIB / 8)

#define DICTIONARY_MAX (MIB / 4)
#define DICTIONARY_MIN (MIB / 64)
#define SAMPLE_PER_DICTIONARY 24

/* Quick, and enough to tell whether a dictionary helps. */
#define TRIAL_LEVEL 3

static size_t sample_count(const struct pack_sample *sample)
{
    return sample->sizes.size / sizeof(size_t);
}

static const size_t *sample_sizes(const struct pack_sample *sample)
{
    return (const size_t *)(const void *)sample->sizes.data;
}

bool pack_sample_add(struct pack_sample *sample, struct span object, struct md5 md5)
{
    /* An object is stored once, so its copies are no reason to learn it. */
    if (sample->seen.size && memmem(sample->seen.data, sample->seen.size, &md5, sizeof md5))
        return true;
    object = span_head(object, SAMPLE_OBJECT_MAX);
    buffer_add(&sample->bytes, object);
    buffer_add(&sample->sizes, (struct span){(const char *)&object.size, sizeof object.size});
    buffer_add(&sample->seen, (struct span){(const char *)&md5, sizeof md5});
    return sample->bytes.size + SAMPLE_OBJECT_MAX < SAMPLE_MAX &&
           sample_count(sample) < SAMPLE_OBJECTS_MAX;
}

void pack_sample_free(struct pack_sample *sample)
{
    buffer_free(&sample->bytes);
    buffer_free(&sample->sizes);
    buffer_free(&sample->seen);
}

bool pack_frame(ZSTD_CCtx *context, const ZSTD_CDict *dictionary, int level, struct span bytes,
                struct buffer *frame, struct error *err)
{
    size_t room = ZSTD_compressBound(bytes.size);
    char *data = buffer_reserve(frame, room);
    if (!context || !data)
        return fail_memory(err);
    /* A pack has one dictionary, so no frame need name it. */
    ZSTD_CCtx_setParameter(context, ZSTD_c_dictIDFlag, 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_refCDict(context, dictionary);
    size_t size = ZSTD_compress2(context, data, room, bytes.data, bytes.size);
    if (ZSTD_isError(size))
        return fail(err, ENOMEM, "zstd failed: %s", ZSTD_getErrorName(size));
    buffer_resize(frame, size);
    return true;
}

static bool try_on_sample(const struct pack_sample *sample, ZSTD_CCtx *context,
                          const ZSTD_CDict *dictionary, size_t *total, struct error *err)
{
    AUTO_BUFFER struct buffer frame = {0};
    struct span rest = buffer_span(&sample->bytes);
    for (size_t i = 0; i < sample_count(sample); i++) {
        struct span object = span_head(rest, sample_sizes(sample)[i]);
        if (!pack_frame(context, dictionary, TRIAL_LEVEL, object, &frame, err))
            return false;
        *total += frame.size;
        buffer_resize(&frame, 0);
        rest = span_skip(rest, object.size);
    }
    return true;
}

/* Stores the dictionary in `frame` if the sample alone earns back its cost. */
static bool weigh(const struct pack_sample *sample, struct span dictionary, struct buffer *frame,
                  struct error *err)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CDict *trial =
        allocated(ZSTD_createCDict(dictionary.data, dictionary.size, TRIAL_LEVEL), err);
    size_t with = 0, without = 0;
    bool weighed = trial && try_on_sample(sample, context, trial, &with, err) &&
                   try_on_sample(sample, context, NULL, &without, err) &&
                   pack_frame(context, NULL, PACK_LEVEL_MAX, dictionary, frame, err);
    ZSTD_freeCCtx(context);
    ZSTD_freeCDict(trial);
    if (with + frame->size >= without)
        buffer_free(frame);
    return weighed;
}

bool pack_train(const struct pack_sample *sample, struct buffer *dictionary, struct buffer *frame,
                struct error *err)
{
    size_t room = sample->bytes.size / SAMPLE_PER_DICTIONARY;
    room = room < DICTIONARY_MIN ? DICTIONARY_MIN : room > DICTIONARY_MAX ? DICTIONARY_MAX : room;
    char *data = buffer_reserve(dictionary, room);
    if (!data || sample->bytes.failed || sample->sizes.failed)
        return fail_memory(err);
    size_t size = ZDICT_trainFromBuffer(data, room, sample->bytes.data, sample_sizes(sample),
                                        (unsigned)sample_count(sample));
    /* Training refuses a sample that is too small or too uniform to learn from. */
    if (ZDICT_isError(size))
        return true;
    if (!weigh(sample, (struct span){data, size}, frame, err))
        return false;
    buffer_resize(dictionary, frame->size ? size : 0);
    return true;
}
