#include "base/stream.h"

#include "base/bounds.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/path.h"

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#define CHUNK ((size_t)128 << 10)
#define MAGIC_MAX 6
#define WINDOW_MAX (128 * MIB)            /* as zstd's own; xz -9 needs half of it */
#define GZIP_WINDOW_BITS (MAX_WBITS + 32) /* with the header of gzip or of zlib */

struct output {
    char *data;
    size_t size, room;
};

struct stream {
    int fd;
    const struct compression *compression; /* or NULL */
    ZSTD_DCtx *zstd;
    bz_stream bzip2;
    z_stream gzip;
    lzma_stream xz;
    bool inside;        /* a stream has begun and not ended */
    bool single, begun; /* it stops after one stream; that one has begun */
    bool at_end;        /* of the file */
    struct error fault; /* still to be reported, if it has a code */
    size_t in_size, in_used, progress;
    char in[CHUNK];
};

struct compression {
    const char *name, *extension;
    bool (*step)(struct stream *stream, struct output *out, struct error *err);
};

static bool fail_damaged(const struct stream *stream, struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO,
                        "its %s data is damaged" REMEDY "download or copy it again",
                        stream->compression->name);
}

static bool step_bzip2(struct stream *stream, struct output *out, struct error *err)
{
    bz_stream *bzip2 = &stream->bzip2;
    if (!stream->inside && BZ2_bzDecompressInit(bzip2, 0, 0) != BZ_OK)
        return fail_memory(err);
    bzip2->next_in = stream->in + stream->in_used;
    bzip2->avail_in = (unsigned)(stream->in_size - stream->in_used);
    bzip2->next_out = out->data + out->size;
    bzip2->avail_out = (unsigned)(out->room - out->size);
    int result = BZ2_bzDecompress(bzip2);
    stream->in_used = stream->in_size - bzip2->avail_in;
    out->size = out->room - bzip2->avail_out;
    stream->inside = result == BZ_OK;
    if (!stream->inside)
        BZ2_bzDecompressEnd(bzip2);
    if (result == BZ_MEM_ERROR)
        return fail_memory(err);
    return result == BZ_OK || result == BZ_STREAM_END || fail_damaged(stream, err);
}

static bool step_zstd(struct stream *stream, struct output *out, struct error *err)
{
    if (!stream->zstd && !(stream->zstd = ZSTD_createDCtx()))
        return fail_memory(err);
    ZSTD_inBuffer in = {stream->in, stream->in_size, stream->in_used};
    ZSTD_outBuffer to = {out->data, out->room, out->size};
    size_t result = ZSTD_decompressStream(stream->zstd, &to, &in);
    stream->in_used = in.pos;
    out->size = to.pos;
    stream->inside = result != 0;
    return !ZSTD_isError(result) ||
           fail_because(err, CAUSE_DAMAGED, EIO,
                        "its zstd data cannot be read (%s)" REMEDY
                        "download or copy it again, or unpack it with zstd -d",
                        ZSTD_getErrorName(result));
}

static bool step_gzip(struct stream *stream, struct output *out, struct error *err)
{
    z_stream *gzip = &stream->gzip;
    if (!stream->inside && inflateInit2(gzip, GZIP_WINDOW_BITS) != Z_OK)
        return fail_memory(err);
    gzip->next_in = (Bytef *)stream->in + stream->in_used;
    gzip->avail_in = (uInt)(stream->in_size - stream->in_used);
    gzip->next_out = (Bytef *)out->data + out->size;
    gzip->avail_out = (uInt)(out->room - out->size);
    int result = inflate(gzip, Z_NO_FLUSH);
    stream->in_used = stream->in_size - gzip->avail_in;
    out->size = out->room - gzip->avail_out;
    stream->inside = result == Z_OK || result == Z_BUF_ERROR;
    if (!stream->inside)
        inflateEnd(gzip);
    if (result == Z_MEM_ERROR)
        return fail_memory(err);
    return stream->inside || result == Z_STREAM_END || fail_damaged(stream, err);
}

static bool step_xz(struct stream *stream, struct output *out, struct error *err)
{
    lzma_stream *xz = &stream->xz;
    if (!stream->inside && lzma_stream_decoder(xz, WINDOW_MAX, 0) != LZMA_OK)
        return fail_memory(err);
    xz->next_in = (const uint8_t *)stream->in + stream->in_used;
    xz->avail_in = stream->in_size - stream->in_used;
    xz->next_out = (uint8_t *)out->data + out->size;
    xz->avail_out = out->room - out->size;
    lzma_ret result = lzma_code(xz, LZMA_RUN);
    stream->in_used = stream->in_size - xz->avail_in;
    out->size = out->room - xz->avail_out;
    stream->inside = result == LZMA_OK || result == LZMA_BUF_ERROR;
    if (result == LZMA_MEM_ERROR)
        return fail_memory(err);
    if (result == LZMA_MEMLIMIT_ERROR)
        return fail(err, EFBIG, "its xz data needs more than %zu MiB" REMEDY "unpack it with xz -d",
                    WINDOW_MAX / MIB);
    return stream->inside || result == LZMA_STREAM_END || fail_damaged(stream, err);
}

static bool step_plain(struct stream *stream, struct output *out, struct error *err)
{
    (void)err;
    size_t size = stream->in_size - stream->in_used;
    size = size < out->room - out->size ? size : out->room - out->size;
    memcpy(out->data + out->size, stream->in + stream->in_used, size);
    stream->in_used += size;
    out->size += size;
    return true;
}

enum {
    BZIP2,
    ZSTD,
    GZIP,
    XZ
};

static const struct compression compressions[] = {[BZIP2] = {"bzip2", ".bz2", step_bzip2},
                                                  [ZSTD] = {"zstd", ".zst", step_zstd},
                                                  [GZIP] = {"gzip", ".gz", step_gzip},
                                                  [XZ] = {"xz", ".xz", step_xz}};

static const struct compression *detect(struct span head)
{
    enum codec codec = codec_detect(head);
    if (codec != CODEC_RAW)
        return &compressions[codec == CODEC_BZIP2 ? BZIP2 : ZSTD];
    if (span_starts(head, "\x1f\x8b\x08"))
        return &compressions[GZIP];
    return span_starts(head, "\3757zXZ") ? &compressions[XZ] : NULL;
}

const char *stream_compression(struct span head)
{
    const struct compression *compression = detect(head);
    return compression ? compression->name : NULL;
}

const char *stream_compression_of_name(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(compressions); i++)
        if (path_has_extension(path, compressions[i].extension))
            return compressions[i].name;
    return NULL;
}

static bool read_more(struct stream *stream, struct error *err)
{
    ssize_t size =
        TEMP_FAILURE_RETRY(read(stream->fd, stream->in + stream->in_size, CHUNK - stream->in_size));
    if (size < 0)
        return fail_errno(err, "cannot read it");
    stream->in_size += (size_t)size;
    stream->progress += (size_t)size;
    stream->at_end = size == 0;
    return true;
}

struct stream *stream_open(int fd, struct error *err)
{
    AUTO(stream_close) struct stream *stream = allocated(calloc(1, sizeof *stream), err);
    if (!stream)
        return NULL;
    stream->fd = fd;
    while (stream->in_size < MAGIC_MAX && !stream->at_end)
        if (!read_more(stream, err))
            return NULL;
    stream->compression = detect((struct span){stream->in, stream->in_size});
    return STEAL(stream);
}

struct stream *stream_open_single(int fd, enum codec codec, struct error *err)
{
    struct stream *stream = allocated(calloc(1, sizeof *stream), err);
    if (stream) {
        stream->fd = fd;
        stream->compression = &compressions[codec == CODEC_ZSTD ? ZSTD : GZIP];
        stream->single = true;
    }
    return stream;
}

size_t stream_unused(const struct stream *stream)
{
    return stream->in_size - stream->in_used;
}

void stream_close(struct stream **stream)
{
    AUTO_FREE struct stream *closing = STEAL(*stream);
    if (!closing)
        return;
    if (closing->inside && closing->compression == &compressions[BZIP2])
        BZ2_bzDecompressEnd(&closing->bzip2);
    if (closing->inside && closing->compression == &compressions[GZIP])
        inflateEnd(&closing->gzip);
    lzma_end(&closing->xz);
    ZSTD_freeDCtx(closing->zstd);
}

static bool fill(struct stream *stream, struct output *out, struct error *err)
{
    while (out->size < out->room && !(stream->single && stream->begun && !stream->inside)) {
        if (stream->in_used == stream->in_size && !stream->at_end) {
            stream->in_used = stream->in_size = 0;
            if (!read_more(stream, err))
                return false;
        }
        bool drained = stream->in_used == stream->in_size;
        if (drained && !stream->inside)
            return true;
        /* Like bzip2 itself, overlook the padding that some transfers add. */
        if (stream->compression && !stream->single && !stream->inside &&
            !stream->in[stream->in_used]) {
            stream->in_used++;
            continue;
        }
        size_t before = out->size;
        stream->begun = true;
        if (!(stream->compression ? stream->compression->step : step_plain)(stream, out, err))
            return false;
        if (drained && stream->inside && stream->compression && out->size == before)
            return fail_because(err, CAUSE_TRUNCATED, EIO,
                                "its %s stream is truncated" REMEDY "download or copy it again",
                                stream->compression->name);
    }
    return true;
}

bool stream_read(struct stream *stream, char *out, size_t room, size_t *size, struct error *err)
{
    struct output output = {out, 0, room};
    if (!stream->fault.code)
        (void)fill(stream, &output, &stream->fault);
    *size = output.size;
    if (!output.size && stream->fault.code)
        *err = stream->fault;
    return output.size || !stream->fault.code;
}

size_t stream_take_progress(struct stream *stream)
{
    size_t progress = stream->progress;
    stream->progress = 0;
    return progress;
}
