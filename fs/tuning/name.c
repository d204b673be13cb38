#include "tuning/name.h"

#include "base/cleanup.h"

/* Leaves room for the names of MIOpen's lock and of what is set aside. */
#define USER_NAME_MAX 200

/* The longer of two endings comes first. */
static const struct {
    const char *text;
    enum tuning_kind kind;
    bool user, sqlite;
} endings[] = {
    {".fusion.ufdb.txt", TUNING_FIND, true, false},
    {".ufdb.txt", TUNING_FIND, true, false},
    {".udb.txt", TUNING_PERF, true, false},
    {".cd.updb.txt", TUNING_PERF, true, false},
    {".udb", TUNING_PERF, true, true},
    {".fusion.fdb.txt", TUNING_FIND, false, false},
    {".fdb.txt", TUNING_FIND, false, false},
    {".db.txt", TUNING_PERF, false, false},
    {".cd.pdb.txt", TUNING_PERF, false, false},
    {".db", TUNING_PERF, false, true},
};

bool tuning_name_parse(const char *text, struct tuning_name *name)
{
    struct span whole = span_of(text);
    *name = (struct tuning_name){.gpu = span_head(whole, strcspn(text, "."))};
    size_t i = 0;
    while (i < COUNT_OF(endings) && !span_ends(whole, endings[i].text))
        i++;
    /* ".db" alone could be anything, such as rocFFT's "rocfft_kernel_cache_gfx942.db". */
    if (i == COUNT_OF(endings) || !name->gpu.size ||
        (endings[i].sqlite && !endings[i].user && !span_starts(whole, "gfx")))
        return false;
    struct span rest = span_head(whole, whole.size - strlen(endings[i].text));
    *name = (struct tuning_name){endings[i].kind, endings[i].user, endings[i].sqlite,
                                 .ending = span_skip(whole, rest.size)};
    name->gpu = span_split(&rest, '.');
    if (!name->sqlite)
        name->suffix = rest;
    /* "gfx906_60_1.1.0.udb" has the version of its schema. */
    else if (rest.data && span_ends(name->gpu, "_1"))
        name->gpu.size -= strlen("_1");
    return true;
}

bool tuning_name_is_users(const char *text)
{
    struct tuning_name name;
    size_t plain = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789._+-~");
    return !text[plain] && plain <= USER_NAME_MAX && tuning_name_parse(text, &name) && name.user;
}

bool tuning_names_match(const struct tuning_name *a, const struct tuning_name *b)
{
    return span_equal(a->gpu, b->gpu) && a->user == b->user &&
           (!a->suffix.data || !b->suffix.data || span_equal(a->suffix, b->suffix));
}
