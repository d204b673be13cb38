/* Tells the compiler options that several kernels share from those that set them apart. */
#include "kdb/find/find.h"

struct counted {
    struct span option;
    size_t sets, last_set;
};

static unsigned long hash_option(const void *item, unsigned long seed)
{
    return table_hash(((const struct counted *)item)->option, seed);
}

static bool same_option(const void *a, const void *b)
{
    return span_equal(((const struct counted *)a)->option, ((const struct counted *)b)->option);
}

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

static struct counted *find(struct option_tally *tally, struct span option)
{
    return table_find(&tally->table, &(struct counted){.option = option});
}

bool option_tally_add(struct option_tally *tally, struct span args, struct error *err)
{
    if (tally->sets == 0 && !table_init(&tally->table, hash_option, same_option, err))
        return false;
    tally->sets++;
    for (struct span option; next_option(&args, &option);) {
        struct counted *counted = find(tally, option);
        /* Only an option of the first set can be in all of them. */
        if (!counted && tally->sets == 1) {
            AUTO_FREE struct counted *fresh = allocated(malloc(sizeof *fresh), err);
            if (!fresh)
                return false;
            *fresh = (struct counted){.option = option};
            if (!table_add(&tally->table, fresh, err))
                return false;
            counted = STEAL(fresh);
        }
        if (counted && counted->last_set != tally->sets) {
            counted->last_set = tally->sets;
            counted->sets++;
        }
    }
    return true;
}

bool option_tally_next_distinct(struct option_tally *tally, struct span *args, struct span *option)
{
    while (next_option(args, option)) {
        const struct counted *counted = find(tally, *option);
        if (!counted || counted->sets < tally->sets)
            return true;
    }
    return false;
}

void option_tally_free(struct option_tally *tally)
{
    table_free(&tally->table, free);
}
