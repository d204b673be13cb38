#include "base/codec.h"

#include "base/bounds.h"

#include <bzlib.h>
#include <limits.h>
#include <pthread.h>
#include <zstd.h>
#include <zstd_errors.h>
#define ZLIB_CONST
#include <zlib.h>

enum outcome {
    DECODED,
    CUT,
    TOO_LONG,
    CORRUPT,
    NO_MEMORY
};

/* Where a decoder writes, and how much it wrote. */
struct sink {
    char *data;
    size_t room;
    size_t used;
    const ZSTD_DDict *dictionary; /* or NULL */
};

static pthread_once_t zstd_once = PTHREAD_ONCE_INIT;
static pthread_key_t zstd_key;
static bool zstd_key_made;

const char *codec_name(enum codec codec)
{
    static const char *const names[] = {
        [CODEC_RAW] = "raw", [CODEC_BZIP2] = "bzip2", [CODEC_ZSTD] = "zstd", [CODEC_ZLIB] = "zlib"};
    return names[codec];
}

enum codec codec_detect(struct span bytes)
{
    if (bytes.size > 3 && span_starts(bytes, "BZh") && bytes.data[3] > '0' && bytes.data[3] <= '9')
        return CODEC_BZIP2;
    return span_starts(bytes, "\x28\xb5\x2f\xfd") ? CODEC_ZSTD : CODEC_RAW;
}

static enum outcome decode_raw(struct span input, struct sink *sink)
{
    if (input.size > sink->room)
        return TOO_LONG;
    if (input.size)
        memcpy(sink->data, input.data, input.size);
    sink->used = input.size;
    return DECODED;
}

static enum outcome decode_bzip2(struct span input, struct sink *sink)
{
    unsigned size = (unsigned)sink->room;
    int status = BZ2_bzBuffToBuffDecompress(sink->data, &size, (char *)input.data,
                                            (unsigned)input.size, 0, 0);
    sink->used = size;
    switch (status) {
    case BZ_OK:
        return DECODED;
    case BZ_UNEXPECTED_EOF:
        return CUT;
    case BZ_OUTBUFF_FULL:
        return TOO_LONG;
    case BZ_MEM_ERROR:
        return NO_MEMORY;
    default:
        return CORRUPT;
    }
}

static enum outcome decode_zlib(struct span input, struct sink *sink)
{
    z_stream stream = {.next_in = (const Bytef *)input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = (Bytef *)sink->data,
                       .avail_out = (uInt)sink->room};
    if (inflateInit(&stream) != Z_OK)
        return NO_MEMORY;
    int status = inflate(&stream, Z_FINISH);
    sink->used = sink->room - stream.avail_out;
    inflateEnd(&stream);
    switch (status) {
    case Z_STREAM_END:
        return DECODED;
    case Z_BUF_ERROR:
        return sink->used == sink->room ? TOO_LONG : CUT;
    case Z_MEM_ERROR:
        return NO_MEMORY;
    default:
        return CORRUPT;
    }
}

static void free_zstd_context(void *context)
{
    ZSTD_freeDCtx(context);
}

static void make_zstd_key(void)
{
    zstd_key_made = pthread_key_create(&zstd_key, free_zstd_context) == 0;
}

/* The calling thread's own, freed when the thread ends. */
static ZSTD_DCtx *zstd_context(void)
{
    pthread_once(&zstd_once, make_zstd_key);
    if (!zstd_key_made)
        return NULL;
    ZSTD_DCtx *context = pthread_getspecific(zstd_key);
    if (context)
        return context;
    context = ZSTD_createDCtx();
    if (pthread_setspecific(zstd_key, context) == 0)
        return context;
    ZSTD_freeDCtx(context);
    return NULL;
}

/* In one pass the output is the window, so a frame gets no more memory whatever it asks for. */
static enum outcome decode_zstd(struct span input, struct sink *sink)
{
    ZSTD_DCtx *context = zstd_context();
    if (!context)
        return NO_MEMORY;
    size_t frame = ZSTD_findFrameCompressedSize(input.data, input.size);
    if (ZSTD_getErrorCode(frame) == ZSTD_error_srcSize_wrong)
        return CUT;
    sink->used = ZSTD_decompress_usingDDict(context, sink->data, sink->room, input.data, input.size,
                                            sink->dictionary);
    switch (ZSTD_getErrorCode(sink->used)) {
    case ZSTD_error_no_error:
        return DECODED;
    case ZSTD_error_dstSize_tooSmall:
        return TOO_LONG;
    case ZSTD_error_memory_allocation:
        return NO_MEMORY;
    default:
        return CORRUPT;
    }
}

static enum outcome decode(enum codec codec, struct span input, struct sink *sink)
{
    static enum outcome (*const decoders[])(struct span, struct sink *) = {
        [CODEC_RAW] = decode_raw,
        [CODEC_BZIP2] = decode_bzip2,
        [CODEC_ZSTD] = decode_zstd,
        [CODEC_ZLIB] = decode_zlib,
    };
    if (!sink->data)
        return NO_MEMORY;
    if (input.size == 0 && codec != CODEC_RAW)
        return CUT;
    return input.size > UINT_MAX ? TOO_LONG : decoders[codec](input, sink);
}

bool codec_decode(enum codec codec, struct span input, size_t size, struct buffer *out,
                  struct error *err)
{
    return codec_decode_with(NULL, codec, input, size, out, err);
}

bool codec_decode_with(const ZSTD_DDict *dictionary, enum codec codec, struct span input,
                       size_t size, struct buffer *out, struct error *err)
{
    const char *name = codec_name(codec);
    if (size > OBJECT_MAX)
        return fail(err, EIO, "the %s data declares %zu bytes, past the limit of %zu MiB", name,
                    size, OBJECT_MAX / MIB);
    /*
     * The spare byte tells a longer stream from a cut one. A false size costs address space only:
     * no page is touched before the stream fills it.
     */
    struct sink sink = {
        .data = buffer_reserve(out, size + 1), .room = size + 1, .dictionary = dictionary};
    enum outcome outcome = decode(codec, input, &sink);
    if (outcome == DECODED && sink.used == size) {
        buffer_resize(out, size);
        return true;
    }
    buffer_free(out);
    if (outcome == NO_MEMORY)
        return fail_memory(err);
    if (outcome == CUT)
        return fail_because(err, CAUSE_TRUNCATED, EIO, "the %s data is cut off", name);
    if (outcome == CORRUPT)
        return fail_because(err, CAUSE_DAMAGED, EIO, "the %s data is corrupt", name);
    if (outcome == TOO_LONG || sink.used > size)
        return fail_because(err, CAUSE_DAMAGED, EIO,
                            "the %s data is longer than the %zu bytes declared", name, size);
    return fail_because(err, CAUSE_DAMAGED, EIO,
                        "the %s data is shorter than the %zu bytes declared: it holds %zu", name,
                        size, sink.used);
}

bool codec_bzip2(struct span input, int level, struct buffer *out, struct error *err)
{
    if (input.size > OBJECT_MAX)
        return fail(err, EFBIG, "%zu bytes are past the limit of %zu MiB", input.size,
                    OBJECT_MAX / MIB);
    if (input.size == 0)
        return true;
    unsigned size = (unsigned)input.size - 1;
    char *data = buffer_reserve(out, size);
    if (!data)
        return fail_memory(err);
    int status = BZ2_bzBuffToBuffCompress(data, &size, (char *)input.data, (unsigned)input.size,
                                          level, 0, 0);
    if (status == BZ_OK) {
        buffer_resize(out, size);
        return true;
    }
    buffer_free(out);
    if (status == BZ_MEM_ERROR)
        return fail_memory(err);
    return status == BZ_OUTBUFF_FULL || fail(err, EIO, "bzip2 failed with status %d", status);
}
