#include "kdb/cache/words.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"

#include <stdio.h>

static const struct unit {
    char letter;
    int64_t seconds;
    const char *name; /* NULL if it is only read */
} units[] = {{'y', 365 * DAY, NULL}, {'w', 7 * DAY, NULL}, {'d', DAY, "day"},
             {'h', 3600, "hour"},    {'m', 60, "minute"},  {'s', 1, NULL}};

struct words words_for_size(uint64_t size)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    struct words words;
    double number = (double)size;
    size_t unit = 0;
    for (; number >= 1024 && unit + 1 < COUNT_OF(names); unit++)
        number /= 1024;
    snprintf(words.text, sizeof words.text, "%.*f %s", unit && number < 100, number, names[unit]);
    return words;
}

struct words words_for_time(int64_t time)
{
    struct words words = {"just now"};
    int64_t age = clock_wall() / SECOND - time;
    for (size_t i = COUNT_OF(units); i-- > 0;) {
        size_t count = age > 0 ? (size_t)(age / units[i].seconds) : 0;
        if (count && units[i].name)
            snprintf(words.text, sizeof words.text, "%zu %s%s ago", count, units[i].name,
                     plural(count));
    }
    return words;
}

void words_for_cache(const struct kernel_cache *cache, struct buffer *out)
{
    if (cache->tag)
        buffer_printf(out, "%s%s", cache->tag, cache->version ? ", " : "");
    if (cache->version || !cache->tag)
        buffer_add_text(out, cache->version ? cache->version : path_base(cache->path));
}

bool words_read_age(const char *text, int64_t *seconds)
{
    size_t digits = strspn(text, "0123456789");
    uint64_t count;
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (text[digits] != unit->letter || text[digits + 1] ||
            !text_number((struct span){text, digits}, 10, INT32_MAX, &count))
            continue;
        *seconds = (int64_t)count * unit->seconds;
        return true;
    }
    return false;
}
