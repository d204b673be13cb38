#include "source/inflate.h"

#include "base/io.h"
#include "base/progress.h"

#include <bzlib.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <zstd.h>

#define CHUNK ((size_t)128 << 10)
#define SQLITE_MAGIC "SQLite format 3"
#define HEADER_SIZE 100

struct stream {
    const struct inflate_job *job;
    ZSTD_DCtx *zstd;
    bz_stream bzip2;
    bool inside; /* a stream has begun and not ended */
    size_t in_size, in_used, out_size;
    uint64_t written, declared;
    char in[CHUNK], out[CHUNK];
};

static bool damaged(const struct stream *stream, struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO,
                        "its %s data is damaged" REMEDY "download or copy it again",
                        codec_name(stream->job->codec));
}

static bool step_bzip2(struct stream *stream, struct error *err)
{
    bz_stream *bzip2 = &stream->bzip2;
    if (!stream->inside && BZ2_bzDecompressInit(bzip2, 0, 0) != BZ_OK)
        return fail_memory(err);
    bzip2->next_in = stream->in + stream->in_used;
    bzip2->avail_in = (unsigned)(stream->in_size - stream->in_used);
    bzip2->next_out = stream->out + stream->out_size;
    bzip2->avail_out = (unsigned)(CHUNK - stream->out_size);
    int result = BZ2_bzDecompress(bzip2);
    stream->in_used = stream->in_size - bzip2->avail_in;
    stream->out_size = CHUNK - bzip2->avail_out;
    stream->inside = result == BZ_OK;
    if (!stream->inside)
        BZ2_bzDecompressEnd(bzip2);
    if (result == BZ_MEM_ERROR)
        return fail_memory(err);
    return result == BZ_OK || result == BZ_STREAM_END || damaged(stream, err);
}

static bool step_zstd(struct stream *stream, struct error *err)
{
    if (!stream->zstd && !(stream->zstd = ZSTD_createDCtx()))
        return fail_memory(err);
    ZSTD_inBuffer in = {stream->in, stream->in_size, stream->in_used};
    ZSTD_outBuffer out = {stream->out, CHUNK, stream->out_size};
    size_t result = ZSTD_decompressStream(stream->zstd, &out, &in);
    stream->in_used = in.pos;
    stream->out_size = out.pos;
    stream->inside = result != 0;
    return !ZSTD_isError(result) ||
           fail_because(err, CAUSE_DAMAGED, EIO,
                        "its zstd data cannot be read (%s)" REMEDY
                        "download or copy it again, or unpack it with zstd -d",
                        ZSTD_getErrorName(result));
}

static uint64_t big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

static bool no_space(const struct stream *stream, struct error *err)
{
    error_set_errno(err, NULL, "cannot unpack its %ju bytes into %s", (uintmax_t)stream->declared,
                    stream->job->directory);
    error_remedy(err, "make room there, or point XDG_CACHE_HOME elsewhere");
    return false;
}

static bool read_header(struct stream *stream, struct error *err)
{
    if (stream->out_size < HEADER_SIZE ||
        memcmp(stream->out, SQLITE_MAGIC, sizeof SQLITE_MAGIC) != 0)
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "what it unpacks to is not an SQLite database" REMEDY
                            "if it is an archive, extract the .kdb file from it");
    uint64_t page_size = big_endian(stream->out + 16, 2);
    stream->declared = (page_size == 1 ? 65536 : page_size) * big_endian(stream->out + 28, 4);
    struct statvfs disk;
    if (fstatvfs(stream->job->output, &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0 ||
        stream->declared / disk.f_frsize <= disk.f_bfree)
        return true;
    errno = ENOSPC;
    return no_space(stream, err);
}

static bool flush(struct stream *stream, struct error *err)
{
    if (stream->written == 0 && !read_header(stream, err))
        return false;
    if (stream->out_size > stream->declared - stream->written)
        return fail_because(err, CAUSE_DAMAGED, EIO,
                            "it unpacks to more than the %ju bytes that its header declares" REMEDY
                            "get a fresh copy",
                            (uintmax_t)stream->declared);
    if (!io_write(stream->job->output, (struct span){stream->out, stream->out_size}))
        return no_space(stream, err);
    stream->written += stream->out_size;
    stream->out_size = 0;
    return true;
}

static bool refill(struct stream *stream, struct progress *progress, struct error *err)
{
    ssize_t size = TEMP_FAILURE_RETRY(read(stream->job->input, stream->in, CHUNK));
    if (size < 0)
        return fail_errno(err, "cannot read it");
    stream->in_size = (size_t)size;
    stream->in_used = 0;
    progress_advance(progress, stream->in_size);
    return true;
}

static bool run(struct stream *stream, struct progress *progress, struct error *err)
{
    for (;;) {
        if (stream->in_used == stream->in_size && !refill(stream, progress, err))
            return false;
        bool whole = stream->written > 0 && stream->written == stream->declared;
        /* Like bzip2 itself, overlook the padding that some transfers add. */
        if (!stream->inside && (stream->in_size == 0 || (whole && !stream->in[stream->in_used])))
            break;
        size_t before = stream->out_size;
        if (!(stream->job->codec == CODEC_BZIP2 ? step_bzip2 : step_zstd)(stream, err))
            return false;
        if (stream->in_size == 0 && stream->inside && stream->out_size == before)
            return fail_because(err, CAUSE_TRUNCATED, EIO,
                                "its %s stream is truncated" REMEDY "download or copy it again",
                                codec_name(stream->job->codec));
        if ((stream->written > 0 || stream->out_size >= HEADER_SIZE) && !flush(stream, err))
            return false;
    }
    if (!flush(stream, err))
        return false;
    return stream->written == stream->declared ||
           fail_because(err, CAUSE_TRUNCATED, EIO,
                        "it is truncated: it unpacks to %ju of %ju bytes" REMEDY
                        "download or copy it again",
                        (uintmax_t)stream->written, (uintmax_t)stream->declared);
}

bool inflate_store(const struct inflate_job *job, struct error *err)
{
    AUTO_FREE struct stream *stream = allocated(calloc(1, sizeof *stream), err);
    if (!stream)
        return false;
    stream->job = job;
    struct progress progress;
    char label[sizeof progress.label];
    snprintf(label, sizeof label, "unpacking %s", job->name);
    progress_begin(&progress, label, job->input_size);
    bool ok = run(stream, &progress, err);
    progress_end(&progress);
    if (job->codec == CODEC_BZIP2 && stream->inside)
        BZ2_bzDecompressEnd(&stream->bzip2);
    ZSTD_freeDCtx(stream->zstd);
    return ok;
}
