#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

static unsigned digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return (unsigned)(digit - '0');
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? (unsigned)(lower - 'a' + 10) : 16;
}

void text_encode(struct buffer *out, struct span text, const char *also)
{
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte != '%' && isascii(byte) && !text_is_control(byte) && !strchr(also, byte))
            continue;
        buffer_add(out, span_skip(span_head(text, i), start));
        buffer_printf(out, "%%%02X", (unsigned char)byte);
        start = i + 1;
    }
    buffer_add(out, span_skip(text, start));
}

bool text_decode(struct buffer *out, struct span text)
{
    buffer_add(out, span_split(&text, '%'));
    while (text.data) {
        struct span part = span_split(&text, '%');
        uint64_t value;
        if (part.size < 2 || part.data[0] >= 'a' || part.data[1] >= 'a' ||
            !text_number(span_head(part, 2), 16, UINT8_MAX, &value))
            return false;
        buffer_add(out, (struct span){&(char){(char)value}, 1});
        buffer_add(out, span_skip(part, 2));
    }
    return true;
}

size_t text_character(struct span text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (text.size == 0 || bytes[0] < 0x80)
        return text.size > 0;
    size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || text.size < size)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < smallest[size] || code > 0x10ffff || surrogate ? 0 : size;
}

/* C1's controls, and those that make a terminal show text in another order. */
static bool is_wide_control(struct span character)
{
    static const char *const ranges[][2] = {{"\xc2\x80", "\xc2\x9f"},
                                            {"\xd8\x9c", "\xd8\x9c"},
                                            {"\xe2\x80\x8e", "\xe2\x80\x8f"},
                                            {"\xe2\x80\xa8", "\xe2\x80\xae"},
                                            {"\xe2\x81\xa6", "\xe2\x81\xa9"}};
    for (size_t i = 0; character.size > 1 && i < COUNT_OF(ranges); i++)
        if (span_compare(character, span_of(ranges[i][0])) >= 0 &&
            span_compare(character, span_of(ranges[i][1])) <= 0)
            return true;
    return false;
}

void text_printable(char *out, size_t room, struct span text)
{
    while (text.size && room > 4) {
        size_t size = text_character(text);
        size_t written = size;
        if (size == 0 || is_wide_control(span_head(text, size)) || text_is_control(text.data[0])) {
            written = (size_t)snprintf(out, room, "\\x%02x", (unsigned char)text.data[0]);
            size = 1;
        } else {
            memcpy(out, text.data, size);
        }
        out += written;
        room -= written;
        text = span_skip(text, size);
    }
    *out = '\0';
}

bool text_number(struct span text, unsigned base, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = digit_value(text.data[i]);
        if (digit >= base || digit > max || value > (max - digit) / base)
            return false;
        value = value * base + digit;
    }
    *number = value;
    return text.size > 0;
}

bool text_size(struct span text, size_t *size)
{
    static const char units[] = {'K', 'M', 'G'};
    size_t digits = 0;
    while (digits < text.size && digit_value(text.data[digits]) < 10)
        digits++;
    struct span rest = span_skip(text, digits);
    const char *unit =
        rest.size ? memchr(units, toupper((unsigned char)rest.data[0]), sizeof units) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    rest = span_skip(rest, unit != NULL);
    uint64_t value;
    if ((rest.size && !span_is(rest, "B") && !(unit && span_is(rest, "iB"))) ||
        !text_number(span_head(text, digits), 10, SIZE_MAX / 4 >> shift, &value))
        return false;
    *size = (size_t)value << shift;
    return true;
}

char *text_format(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text;
    int size = vasprintf(&text, format, values);
    va_end(values);
    return size < 0 ? NULL : text;
}
