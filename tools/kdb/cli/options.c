#include "kdb/cli/options.h"

#include "base/digest.h"
#include "base/digest_set.h"
#include "base/table.h"

#define OPTIONS_SHOWN 12

static struct span next_word(struct span *rest)
{
    struct span word = {NULL, 0};
    while (rest->data && word.size == 0)
        word = span_split(rest, ' ');
    return word;
}

bool options_next(struct span *rest, struct span *option)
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

void nearest_key_free(struct nearest_key *nearest)
{
    buffer_free(&nearest->only_asked);
    buffer_free(&nearest->only_stored);
}

/* Windows's ".obj" counts as ".o". */
static struct span source_of(struct span name)
{
    return span_ends(name, ".obj") ? span_head(name, name.size - strlen("bj")) : name;
}

static int by_source(const void *left, const void *right)
{
    const struct tree_file *a = left, *b = right;
    int order = span_compare(source_of(a->name), source_of(b->name));
    return order ? order : strcmp(a->path, b->path);
}

void nearest_key_prepare(struct vector *files)
{
    vector_sort(files, by_source);
}

static size_t add_options(struct digest_set *set, struct span args)
{
    size_t count = 0;
    for (struct span option; options_next(&args, &option); count++)
        digest_set_add(set, digest_of(option, 0));
    return count;
}

static unsigned long hash_option(const void *item, unsigned long seed)
{
    return table_hash(*(const struct span *)item, seed);
}

static bool same_option(const void *a, const void *b)
{
    return span_equal(*(const struct span *)a, *(const struct span *)b);
}

/* Each once. Not with a digest_set, which sorts itself again after each addition. */
static void add_others(struct buffer *out, struct span args, struct span known)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector owned = {0};
    struct table seen = {0};
    struct span lists[] = {known, args};
    out->failed |= !table_init(&seen, hash_option, same_option, &ignored);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (struct span option; !out->failed && options_next(&lists[i], &option);) {
            if (table_find(&seen, &option))
                continue;
            struct span *copy = malloc(sizeof *copy);
            out->failed = !vector_adopt(&owned, copy, &ignored) ||
                          !table_add(&seen, memcpy(copy, &option, sizeof option), &ignored);
            if (i == 1) {
                buffer_add(out, option);
                buffer_add(out, (struct span){"", 1});
            }
        }
    }
    table_free(&seen, NULL);
}

struct nearest_key nearest_key_find(const struct vector *files, struct span name, struct span args)
{
    struct nearest_key nearest = {0};
    AUTO(digest_set_free) struct digest_set asked = {0};
    size_t count = add_options(&asked, args), least = SIZE_MAX;
    const struct tree_file first = {.path = "", .name = name};
    for (size_t i = vector_lower_bound(files, &first, by_source); i < files->count; i++) {
        const struct tree_file *file = files->items[i];
        if (!span_equal(source_of(file->name), source_of(name)))
            break;
        if (span_equal(file->name, name) && span_equal(file->args, args))
            continue;
        size_t shared = 0, others = 0;
        for (struct span rest = file->args, option; others < least && options_next(&rest, &option);)
            ++*(digest_set_has(&asked, digest_of(option, 0)) ? &shared : &others);
        size_t distance = others + (count > shared ? count - shared : 0);
        if (distance < least) {
            least = distance;
            nearest.file = file;
        }
    }
    if (nearest.file) {
        add_others(&nearest.only_asked, args, nearest.file->args);
        add_others(&nearest.only_stored, nearest.file->args, args);
    }
    return nearest;
}

static void add_list(struct buffer *out, const char *lead, const struct buffer *options)
{
    struct span rest = buffer_span(options);
    buffer_add_text(out, rest.size ? lead : "");
    for (int i = 0; rest.size && i < OPTIONS_SHOWN; i++) {
        struct span option = span_split(&rest, '\0');
        buffer_printf(out, " %.*s", SPAN_BRIEF(option));
    }
    buffer_add_text(out, rest.size ? " ..." : "");
}

void nearest_key_describe(const struct nearest_key *nearest, struct buffer *out)
{
    buffer_printf(out, "the nearest is %s", nearest->file->path);
    add_list(out, "; only the job has", &nearest->only_asked);
    add_list(out, "; only the store has", &nearest->only_stored);
    if (span_ends(nearest->file->name, ".obj"))
        buffer_add_text(out, "; its name ends in .obj, as on Windows");
    else if (!nearest->only_asked.size && !nearest->only_stored.size)
        buffer_add_text(out, "; it has the same options, but not in this order, number or spacing");
}
