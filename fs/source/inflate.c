#include "source/inflate.h"

#include "base/directory.h"
#include "base/io.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/stream.h"
#include "store/archive.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>

#define CHUNK ((size_t)128 << 10)
#define SQLITE_MAGIC "SQLite format 3"
#define HEADER_SIZE 100

static uint64_t big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

/* Reads the first bytes into `head`, and gives the size that they declare. */
static bool read_head(struct stream *stream, const char *path, char head[static ARCHIVE_HEAD_SIZE],
                      size_t *size, uint64_t *declared, struct error *err)
{
    size_t none;
    /* A fault comes after the bytes before it. */
    if (!stream_read(stream, head, ARCHIVE_HEAD_SIZE, size, err) ||
        (*size < HEADER_SIZE && !stream_read(stream, head + *size, 1, &none, err)))
        return false;
    const char *archive = archive_kind((struct span){head, *size});
    if (archive && strcmp(archive, "tar") == 0)
        return archive_refuse(archive, path, err);
    if (*size < HEADER_SIZE || memcmp(head, SQLITE_MAGIC, sizeof SQLITE_MAGIC) != 0)
        return fail_because(err, CAUSE_NOT_SQLITE, EINVAL,
                            "what it unpacks to is not an SQLite database" REMEDY
                            "if it is an archive, extract the .kdb file from it");
    uint64_t page_size = big_endian(head + 16, 2);
    *declared = (page_size == 1 ? 65536 : page_size) * big_endian(head + 28, 4);
    return true;
}

static bool no_space(const struct inflate_job *job, uint64_t declared, struct error *err)
{
    error_set_errno(err, NULL, "cannot unpack its %ju bytes into %s", (uintmax_t)declared,
                    job->directory);
    error_remedy(err, "make room there, or point XDG_CACHE_HOME elsewhere");
    return false;
}

static bool has_room(const struct inflate_job *job, uint64_t declared, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(job->output, &disk) != 0 || disk.f_blocks == 0 || disk.f_frsize == 0 ||
        declared / disk.f_frsize <= disk.f_bfree)
        return true;
    errno = ENOSPC;
    return no_space(job, declared, err);
}

static bool run(const struct inflate_job *job, struct progress *progress, struct error *err)
{
    AUTO(stream_close) struct stream *stream = stream_open(job->input, err);
    AUTO_FREE char *chunk = stream ? allocated(malloc(CHUNK), err) : NULL;
    uint64_t declared = 0, written = 0;
    size_t size;
    if (!chunk || !read_head(stream, job->path, chunk, &size, &declared, err) ||
        !has_room(job, declared, err))
        return false;
    while (size) {
        if (size > declared - written)
            return fail_because(
                err, CAUSE_DAMAGED, EIO,
                "it unpacks to more than the %ju bytes that its header declares" REMEDY
                "get a fresh copy",
                (uintmax_t)declared);
        if (!io_write(job->output, (struct span){chunk, size}))
            return no_space(job, declared, err);
        written += size;
        progress_advance(progress, stream_take_progress(stream));
        if (!stream_read(stream, chunk, CHUNK, &size, err))
            return false;
    }
    return written == declared ||
           fail_because(err, CAUSE_TRUNCATED, EIO,
                        "it is truncated: it unpacks to %ju of %ju bytes" REMEDY
                        "download or copy it again",
                        (uintmax_t)written, (uintmax_t)declared);
}

bool inflate_store(const struct inflate_job *job, struct error *err)
{
    struct progress progress;
    char label[sizeof progress.label];
    snprintf(label, sizeof label, "unpacking %s", path_base(job->path));
    progress_begin(&progress, label, job->input_size);
    bool ok = run(job, &progress, err);
    progress_end(&progress);
    return ok;
}

bool inflate_probe(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    if (fd < 0)
        return fail_errno(err, "cannot read it");
    AUTO(stream_close) struct stream *stream = stream_open(fd, err);
    char head[ARCHIVE_HEAD_SIZE];
    uint64_t declared;
    size_t size;
    return stream && read_head(stream, path, head, &size, &declared, err);
}
