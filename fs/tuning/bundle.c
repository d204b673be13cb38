#include "tuning/bundle.h"

#include "base/directory.h"
#include "base/md5.h"
#include "base/text.h"
#include "tuning/read.h"

#include <fcntl.h>
#include <sys/stat.h>

#define MAGIC "kdbfs-tuning "
#define VERSION "1"
#define HEADER_MAX 128
#define FILE_PREFIX "file "

bool tuning_bundle_print(struct tuning_set *set, struct buffer *out, struct error *err)
{
    AUTO_BUFFER struct buffer body = {0};
    for (size_t i = 0; i < set->files.count; i++) {
        struct tuning_file *file = set->files.items[i];
        tuning_sort(file);
        buffer_printf(&body, FILE_PREFIX "%s\n", file->name);
        tuning_print(file, &body);
    }
    if (body.size > TUNING_FILE_MAX)
        return fail(err, EFBIG, "the records pass the limit of %zu MiB", TUNING_FILE_MAX / MIB);
    buffer_printf(out, MAGIC VERSION " %zu %s\n", body.size,
                  md5_format(md5_of(buffer_span(&body))).text);
    buffer_add(out, buffer_span(&body));
    return buffer_ok(&body, err) && buffer_ok(out, err);
}

static bool fail_damaged(const char *how, struct error *err)
{
    return fail_because(err, CAUSE_DAMAGED, EIO, "damaged records (%s)", how);
}

/* Takes the header off `bytes`, which start a file of `total` bytes. */
static bool take_header(struct span *bytes, uint64_t total, struct md5 *md5, struct error *err)
{
    struct span header = span_split(bytes, '\n');
    if (!span_starts(header, MAGIC) || header.size >= HEADER_MAX)
        return fail_damaged("no header", err);
    struct span rest = span_skip(header, strlen(MAGIC)), version = span_split(&rest, ' ');
    uint64_t size;
    if (!span_is(version, VERSION))
        return fail_because(err, CAUSE_NEWER_FORMAT, EIO,
                            "records in version %.*s of their format, and this kdbfs reads "
                            "version " VERSION REMEDY "upgrade it",
                            SPAN_BRIEF(version));
    if (!text_number(span_split(&rest, ' '), 10, TUNING_FILE_MAX, &size) ||
        rest.size != MD5_DIGITS || !md5_parse(rest, md5))
        return fail_damaged("no header", err);
    return total == header.size + 1 + size || fail_damaged("cut off, or of the wrong size", err);
}

static void count_fault(void *context, const struct tuning_fault *fault)
{
    (void)fault;
    ++*(size_t *)context;
}

/* A record has a "=", and a file's name has none. */
static bool is_heading(struct span line)
{
    return span_starts(line, FILE_PREFIX) && !memchr(line.data, '=', line.size);
}

static bool take_file(struct tuning_set *set, struct span *bytes, struct error *err)
{
    struct span heading = span_split(bytes, '\n'), text = span_skip(heading, strlen(FILE_PREFIX));
    AUTO_FREE char *name = allocated(strndup(text.data, text.size), err);
    struct tuning_name parts;
    if (!name)
        return false;
    if (!is_heading(heading) || strlen(name) != text.size || !tuning_name_is_users(name) ||
        !tuning_name_parse(name, &parts) || tuning_set_find(set, name))
        return fail_damaged("a file's name is none of MIOpen's", err);
    struct span lines = *bytes;
    for (struct span rest = *bytes; rest.size && !is_heading(span_split(&rest, '\n'));)
        *bytes = rest;
    lines.size -= bytes->size;
    size_t faults = 0;
    struct tuning_file *file = tuning_set_add(set, name, parts.kind, parts.sqlite, err);
    return file &&
           tuning_parse(set, file, name, lines, (struct tuning_listener){count_fault, &faults},
                        err) &&
           (!faults || fail_damaged("a line is no record", err));
}

bool tuning_bundle_parse(struct tuning_set *set, struct span bytes, struct error *err)
{
    struct md5 md5;
    if (!take_header(&bytes, bytes.size, &md5, err))
        return false;
    if (!md5_equal(md5, md5_of(bytes)))
        return fail_damaged("wrong md5", err);
    while (bytes.size)
        if (!take_file(set, &bytes, err))
            return false;
    return true;
}

bool tuning_bundle_probe(const char *path)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    AUTO_BUFFER struct buffer head = {0};
    return fd >= 0 && buffer_read_at(&head, fd, 0, strlen(MAGIC)) &&
           span_is(buffer_span(&head), MAGIC);
}

static bool read_whole(struct tuning_set *set, int fd, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct stat status;
    struct md5 md5;
    if (fstat(fd, &status) != 0)
        return fail_errno(err, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return fail(err, EIO, "not a regular file");
    if (!buffer_read_at(&bytes, fd, 0, HEADER_MAX))
        return fail_errno(err, "cannot read it");
    if (!take_header((struct span[]){buffer_span(&bytes)}, (uint64_t)status.st_size, &md5, err))
        return false;
    if ((size_t)status.st_size > bytes.size &&
        !buffer_read_at(&bytes, fd, bytes.size, (size_t)status.st_size - bytes.size))
        return fail_errno(err, "cannot read it");
    struct span whole = buffer_span(&bytes);
    return vector_adopt(&set->texts, STEAL(bytes.data), err) &&
           tuning_bundle_parse(set, whole, err);
}

bool tuning_bundle_read(struct tuning_set *set, int fd, const char *path, struct error *err)
{
    if (read_whole(set, fd, err))
        return true;
    error_at(err, path);
    return false;
}
