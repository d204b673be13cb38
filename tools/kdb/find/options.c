#include "kdb/find/options.h"

#include "base/digest.h"

static struct span next_word(struct span *rest)
{
    struct span word = {NULL, 0};
    while (rest->data && word.size == 0)
        word = span_split(rest, ' ');
    return word;
}

/* An option, with the words that are its value: "-D N=1", "-mllvm -amdgpu-early-inline-all". */
static bool next_option(struct span *rest, struct span *option)
{
    *option = next_word(rest);
    bool takes_option = span_is(*option, "-mllvm") || span_is(*option, "-Xclang");
    while (option->size) {
        struct span after = *rest;
        struct span word = next_word(&after);
        if (word.size == 0 || (word.data[0] == '-' && !takes_option))
            break;
        option->size = (size_t)(word.data - option->data) + word.size;
        *rest = after;
        takes_option = false;
    }
    return option->size > 0;
}

bool options_intersect(struct digest_set *shared, struct span args, bool first, struct error *err)
{
    struct digest_set both = {0};
    for (struct span option; next_option(&args, &option);) {
        uint64_t digest = digest_of(option, 0);
        if (first || digest_set_has(shared, digest))
            digest_set_add(&both, digest);
    }
    digest_set_free(shared);
    *shared = both;
    return buffer_ok(&both.values, err);
}

bool options_next_distinct(struct digest_set *shared, struct span *args, struct span *option)
{
    while (next_option(args, option))
        if (!digest_set_has(shared, digest_of(*option, 0)))
            return true;
    return false;
}
