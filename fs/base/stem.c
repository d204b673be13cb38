#include "base/stem.h"

#include "base/md5.h"
#include "base/text.h"

#include <stdio.h>

#define CUT_MARK "%~"
#define CUT_SIZE (sizeof CUT_MARK - 1 + MD5_DIGITS)

static bool needs_escape(char byte)
{
    return byte == '/' || byte == '%' || text_is_control(byte);
}

/* Writes whole characters of `source` into `room` bytes. False if some did not fit. */
static bool encode(struct span source, char *out, size_t room, size_t *size)
{
    for (size_t i = 0; i < source.size; i++) {
        char byte = source.data[i];
        size_t width = needs_escape(byte) ? 3 : 1;
        if (*size + width > room)
            return false;
        if (width == 1)
            out[*size] = byte;
        else
            snprintf(out + *size, width + 1, "%%%02X", (unsigned char)byte);
        *size += width;
    }
    return true;
}

struct stem stem_of(struct span name)
{
    struct stem stem;
    bool marked = !span_ends(name, ".o");
    struct span source = marked ? name : span_head(name, name.size - 2);
    size_t size = 0;
    if (encode(source, stem.text, STEM_MAX - marked, &size)) {
        stem.text[size] = '%';
        stem.text[size + marked] = '\0';
        return stem;
    }
    size = 0;
    encode(source, stem.text, STEM_MAX - CUT_SIZE, &size);
    snprintf(stem.text + size, CUT_SIZE + 1, "%s%s", CUT_MARK, md5_format(md5_of(name)).text);
    return stem;
}

bool stem_is_cut(struct span stem)
{
    struct md5 md5;
    return stem.size >= STEM_MAX - 2 && stem.size <= STEM_MAX &&
           span_starts(span_skip(stem, stem.size - CUT_SIZE), CUT_MARK) &&
           md5_parse(span_skip(stem, stem.size - MD5_DIGITS), &md5);
}

bool stem_to_name(struct span stem, struct buffer *name)
{
    size_t start = name->size;
    bool marked = span_ends(stem, "%");
    if (!text_decode(name, span_head(stem, stem.size - marked)))
        return false;
    if (!marked)
        buffer_add_text(name, ".o");
    return !name->failed && span_is(stem, stem_of(span_skip(buffer_span(name), start)).text);
}

static bool keeps_its_mark(const char *stem)
{
    return strcmp(stem, "%") == 0 || strcmp(stem, ".%") == 0 || strcmp(stem, "..%") == 0;
}

struct cache_name stem_to_cache_name(const char *stem)
{
    struct cache_name name;
    char *end = stpcpy(name.text, stem);
    if (!span_ends(span_of(stem), "%"))
        memcpy(end, ".o", sizeof ".o");
    else if (!keeps_its_mark(stem))
        end[-1] = '\0';
    return name;
}

bool stem_from_cache_name(const char *name, struct stem *stem, struct error *err)
{
    struct span text = span_of(name);
    bool marked = !span_ends(text, ".o") && !keeps_its_mark(name);
    text.size -= span_ends(text, ".o") ? 2 : 0;
    if (text.size + marked > STEM_MAX)
        return refuse(err, ENAMETOOLONG);
    *stem = (struct stem){0};
    *(char *)mempcpy(stem->text, text.data, text.size) = marked ? '%' : '\0';
    AUTO_BUFFER struct buffer decoded = {0};
    bool valid = stem_is_cut(span_of(stem->text)) || stem_to_name(span_of(stem->text), &decoded);
    return buffer_ok(&decoded, err) &&
           ((valid && strcmp(stem_to_cache_name(stem->text).text, name) == 0) ||
            refuse(err, EINVAL));
}
