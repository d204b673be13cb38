#include "kdb/cli/log_text.h"

#include "base/bounds.h"
#include "base/buffer.h"
#include "base/log.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/stream.h"
#include "store/archive.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>

#define CHUNK ((size_t)64 << 10)
#define TEXT_MAX (4 * KEY_MAX) /* of a line, and of a piece */
#define NO_BREAK_SPACE "\xc2\xa0"
#define ESCAPE '\033'

enum encoding {
    BYTES,
    UTF16_LITTLE,
    UTF16_BIG
};

struct log_reader {
    log_text_visitor *visit;
    void *context;
    enum encoding encoding;
    uint32_t high_surrogate;
    bool after_return;
    struct buffer line, piece;
};

size_t log_space(struct span text)
{
    if (!text.size)
        return 0;
    char first = text.data[0];
    if (first == ' ' || (first >= '\t' && first <= '\r'))
        return 1;
    return first == NO_BREAK_SPACE[0] && span_starts(text, NO_BREAK_SPACE) ? 2 : 0;
}

bool log_take(struct span *text, const char *words)
{
    struct span rest = *text;
    for (; *words; words++) {
        if (*words == ' ')
            continue;
        while (log_space(rest))
            rest = span_skip(rest, log_space(rest));
        if (!rest.size || rest.data[0] != *words)
            return false;
        rest = span_skip(rest, 1);
    }
    *text = rest;
    return true;
}

static size_t space_at_end(struct span text)
{
    if (text.size && log_space(span_skip(text, text.size - 1)))
        return 1;
    return span_ends(text, NO_BREAK_SPACE) ? 2 : 0;
}

struct span log_trim(struct span text)
{
    while (log_space(text))
        text = span_skip(text, log_space(text));
    while (space_at_end(text))
        text.size -= space_at_end(text);
    return text;
}

bool log_take_back(struct span *text, const char *words)
{
    struct span rest = *text;
    for (size_t left = strlen(words); left-- > 0;) {
        if (words[left] == ' ')
            continue;
        while (space_at_end(rest))
            rest.size -= space_at_end(rest);
        if (!rest.size || rest.data[--rest.size] != words[left])
            return false;
    }
    *text = rest;
    return true;
}

static bool flush_piece(struct log_reader *reader, struct error *err)
{
    bool visited = buffer_ok(&reader->piece, err) &&
                   reader->visit(reader->context, buffer_span(&reader->piece), err);
    buffer_resize(&reader->piece, 0);
    return visited;
}

/* What follows the escape: "[", parameters and a final byte; or a few bytes of another kind. */
static struct span skip_escape(struct span text)
{
    size_t size = span_starts(text, "[");
    for (char last = size ? '?' : '/';
         size < text.size && text.data[size] >= ' ' && text.data[size] <= last;)
        size++;
    return span_skip(text, size + 1);
}

/* `text` need not be a whole line. */
static bool add_plain(struct log_reader *reader, struct span text, struct error *err)
{
    size_t size = reader->piece.size;
    if (size > CHUNK && (size > TEXT_MAX || span_find(text, LOG_MARK)) && !flush_piece(reader, err))
        return false;
    while (text.size) {
        buffer_add(&reader->piece, span_split(&text, ESCAPE));
        text = skip_escape(text);
    }
    return true;
}

static bool add_decoded(struct log_reader *reader, struct span text, struct error *err)
{
    while (text.size) {
        struct span line = span_split(&text, '\n');
        while (line.size) {
            if (!add_plain(reader, span_split(&line, '\r'), err))
                return false;
            buffer_add_text(&reader->piece, line.size ? "\n" : "");
        }
        buffer_add_text(&reader->piece, "\n");
    }
    return true;
}

/* Takes the next string, with its quotes. It has no data if there is no whole one. */
static struct span take_string(struct span *rest)
{
    span_split(rest, '"');
    for (size_t i = 0; i < rest->size; i += rest->data[i] == '\\' ? 2 : 1) {
        if (rest->data[i] != '"')
            continue;
        const struct span string = {rest->data - 1, i + 2};
        *rest = span_skip(*rest, i + 1);
        return string;
    }
    return (struct span){0};
}

static const char *find_message(struct span text)
{
    const char *mark = span_find(text, LOG_MARK);
    mark = mark ? mark : span_find(text, "kdbfs: ");
    return mark ? mark : span_find(text, "binary for:");
}

/* Docker and Kubernetes write an object on each line, and a notebook a string. */
static struct span json_part(struct span line)
{
    const char *message = memchr(line.data, '"', line.size) ? find_message(line) : NULL;
    struct span before = span_head(line, message ? (size_t)(message - line.data) : 0);
    const char *object = span_find(before, "{\"");
    if (object)
        return span_skip(line, (size_t)(object - line.data));
    while (before.size && strchr(" \t[{", before.data[0]))
        before = span_skip(before, 1);
    return span_starts(before, "\"") ? line : (struct span){0};
}

static bool add_line(struct log_reader *reader, struct span line, bool is_whole, struct error *err)
{
    bool decoded = false;
    for (struct span rest = json_part(line), string; (string = take_string(&rest)).data;) {
        json_t *value = find_message(string) ? json_loadb(string.data, string.size,
                                                          JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                                             : NULL;
        bool added =
            !value ||
            add_decoded(reader, (struct span){json_string_value(value), json_string_length(value)},
                        err);
        decoded |= value != NULL;
        json_decref(value);
        if (!added)
            return false;
    }
    if (!decoded && !add_plain(reader, line, err))
        return false;
    buffer_add_text(&reader->piece, !decoded && is_whole ? "\n" : "");
    return true;
}

/* A log with no line ends at all is cut where a message or a JSON object starts. */
static bool shorten_line(struct log_reader *reader, struct error *err)
{
    struct span line = buffer_span(&reader->line), half = span_skip(line, line.size / 2);
    const char *cut = span_find(half, "{\"");
    cut = cut ? cut : span_find(half, LOG_MARK);
    size_t size = cut ? (size_t)(cut - line.data) : line.size;
    if (!add_line(reader, span_head(line, size), false, err))
        return false;
    memmove(reader->line.data, line.data + size, line.size - size);
    buffer_resize(&reader->line, line.size - size);
    return true;
}

static bool end_line(struct log_reader *reader, struct span end, struct error *err)
{
    if (!reader->line.size)
        return add_line(reader, end, true, err);
    buffer_add(&reader->line, end);
    bool added =
        buffer_ok(&reader->line, err) && add_line(reader, buffer_span(&reader->line), true, err);
    buffer_resize(&reader->line, 0);
    return added;
}

static bool add_text(struct log_reader *reader, struct span text, struct error *err)
{
    while (text.size) {
        struct span part = span_split(&text, '\n');
        for (;;) {
            struct span end = span_split(&part, '\r');
            bool ends = part.data || text.data;
            /* CRLF is one line end, and so is the CRCRLF of a double conversion. */
            bool is_repeat = reader->after_return && !end.size;
            if (!ends)
                buffer_add(&reader->line, end);
            else if (!is_repeat && !end_line(reader, end, err))
                return false;
            reader->after_return = part.data || (!ends && is_repeat);
            if (!part.data)
                break;
        }
    }
    return buffer_ok(&reader->line, err) &&
           (reader->line.size <= TEXT_MAX || shorten_line(reader, err));
}

/* PowerShell writes a byte order mark. Without one, ASCII shows as every other byte being zero. */
static enum encoding guess_encoding(struct span head)
{
    if (span_starts(head, "\xff\xfe") || span_starts(head, "\xfe\xff"))
        return head.data[0] == '\xff' ? UTF16_LITTLE : UTF16_BIG;
    size_t zeros[2] = {0, 0};
    for (size_t i = 0; i < head.size; i++)
        zeros[i % 2] += !head.data[i];
    if (zeros[0] + zeros[1] < head.size / 3 ||
        (zeros[0] && zeros[1] && zeros[0] / 8 < zeros[1] && zeros[1] / 8 < zeros[0]))
        return BYTES;
    return zeros[1] > zeros[0] ? UTF16_LITTLE : zeros[0] ? UTF16_BIG : BYTES;
}

/* Not iconv, which loads its converters at run time, and so fails in a static program. */
static void add_utf16(struct log_reader *reader, struct span bytes, struct buffer *out)
{
    const unsigned char *unit = (const unsigned char *)bytes.data;
    size_t high = reader->encoding == UTF16_LITTLE;
    char *start = buffer_reserve(out, 2 * bytes.size + 4), *at = start;
    for (size_t i = 0; start && i + 1 < bytes.size; i += 2) {
        uint32_t code = (uint32_t)unit[i + high] << 8 | unit[i + 1 - high],
                 first = reader->high_surrogate;
        reader->high_surrogate = code >> 10 == 0xd800 >> 10 ? code : 0;
        if (reader->high_surrogate)
            continue;
        if (first && code >> 10 == 0xdc00 >> 10)
            code = 0x10000 + ((first & 0x3ff) << 10 | (code & 0x3ff));
        unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
        *at++ = (char)((more ? 0xff80U >> more : 0) | code >> 6 * more);
        while (more--)
            *at++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    if (start)
        buffer_resize(out, (size_t)(at - start));
}

static bool add_chunk(struct log_reader *reader, struct span bytes, struct error *err)
{
    if (reader->encoding == BYTES)
        return add_text(reader, bytes, err);
    AUTO_BUFFER struct buffer text = {0};
    add_utf16(reader, bytes, &text);
    return buffer_ok(&text, err) && add_text(reader, buffer_span(&text), err);
}

static bool read_chunks(struct log_reader *reader, struct stream *stream, const char *name,
                        struct progress *progress, struct error *err)
{
    AUTO_FREE char *chunk = allocated(malloc(CHUNK), err);
    size_t size = CHUNK;
    for (bool first = true; chunk && size; first = false) {
        if (!stream_read(stream, chunk, CHUNK, &size, err)) {
            if (first || err->code != EIO)
                return false;
            log_warning("%s: %s; reading what came before that", name, err->reason);
        }
        struct span bytes = {chunk, size};
        if (first && archive_kind(bytes))
            return fail(err, EINVAL, "a %s archive" REMEDY "extract the log from it",
                        archive_kind(bytes));
        reader->encoding = first ? guess_encoding(bytes) : reader->encoding;
        progress_advance(progress, stream_take_progress(stream));
        if (!add_chunk(reader, bytes, err))
            return false;
    }
    return chunk && end_line(reader, span_of(""), err) && flush_piece(reader, err);
}

const char *log_text_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool log_text_read(const char *path, log_text_visitor *visit, void *context, struct error *err)
{
    const char *name = log_text_name(path);
    AUTO_CLOSE int fd = name == path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (S_ISDIR(status.st_mode) && (errno = EISDIR)))
        return fail_on_path(err, name);
    struct log_reader reader = {visit, context, .encoding = BYTES};
    struct progress progress = {0};
    AUTO(stream_close) struct stream *stream = stream_open(fd, err);
    if (S_ISREG(status.st_mode))
        progress_begin(&progress, path_base(name), (uint64_t)status.st_size);
    bool read = stream && read_chunks(&reader, stream, name, &progress, err);
    progress_end(&progress);
    buffer_free(&reader.line);
    buffer_free(&reader.piece);
    if (!read)
        error_at(err, name);
    return read;
}
