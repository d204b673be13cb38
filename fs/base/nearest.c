#include "base/nearest.h"

#include <ctype.h>

#define CANDIDATE_MAX 256

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool differ(char a, char b)
{
    return tolower((unsigned char)a) != tolower((unsigned char)b);
}

/* Levenshtein's, with a swap of neighbours as one edit. `name` is shorter than CANDIDATE_MAX. */
static size_t edit_distance(struct span typed, struct span name)
{
    size_t rows[3][CANDIDATE_MAX] = {{0}};
    for (size_t j = 0; j <= name.size; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= typed.size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *before = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= name.size; j++) {
            row[j] = smaller(above[j - 1] + differ(typed.data[i - 1], name.data[j - 1]),
                             smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && !differ(typed.data[i - 1], name.data[j - 2]) &&
                !differ(typed.data[i - 2], name.data[j - 1]))
                row[j] = smaller(row[j], before[j - 2] + 1);
        }
    }
    return rows[typed.size % 3][name.size];
}

struct nearest nearest_begin(struct span typed)
{
    return (struct nearest){.typed = typed, .limit = typed.size > 4 ? 3 : 2};
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    if (strlen(name) >= CANDIDATE_MAX || nearest->typed.size >= CANDIDATE_MAX)
        return;
    size_t distance = edit_distance(nearest->typed, span_of(name));
    if (distance < nearest->limit) {
        nearest->limit = distance;
        nearest->name = name;
    }
}

bool nearest_suggest(const struct nearest *nearest, const char *prefix, struct error *err)
{
    if (nearest->name)
        error_remedy(err, "did you mean '%s%s'?", prefix, nearest->name);
    return false;
}
