#include "base/md5.h"

#include <md5.h>

static const char hex_digits[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                    '8', '9', 'a', 'b', 'c', 'd', 'e', 'f'};

static struct md5 md5_of_parts(const struct span *parts, size_t count)
{
    MD5_CTX context;
    MD5Init(&context);
    for (size_t i = 0; i < count; i++)
        if (parts[i].size)
            MD5Update(&context, (const uint8_t *)parts[i].data, parts[i].size);
    struct md5 md5;
    MD5Final(md5.bytes, &context);
    return md5;
}

struct md5 md5_of(struct span bytes)
{
    return md5_of_parts(&bytes, 1);
}

struct md5 md5_of_args(const char *arch, struct span args)
{
    return md5_of_parts((struct span[]){span_of(arch), span_of(":"), args}, 3);
}

struct md5_text md5_format(struct md5 md5)
{
    struct md5_text hex;
    for (size_t i = 0; i < sizeof md5.bytes; i++) {
        hex.text[2 * i] = hex_digits[md5.bytes[i] >> 4];
        hex.text[2 * i + 1] = hex_digits[md5.bytes[i] & 15];
    }
    hex.text[MD5_DIGITS] = '\0';
    return hex;
}

bool md5_parse(struct span digits, struct md5 *md5)
{
    *md5 = (struct md5){0};
    if (digits.size > MD5_DIGITS || digits.size % 2)
        return false;
    for (size_t i = 0; i < digits.size; i++) {
        const char *digit = memchr(hex_digits, digits.data[i], sizeof hex_digits);
        if (!digit)
            return false;
        md5->bytes[i / 2] = (uint8_t)(md5->bytes[i / 2] << 4 | (digit - hex_digits));
    }
    return true;
}
