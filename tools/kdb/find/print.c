#include "kdb/find/print.h"

#include "base/bounds.h"
#include "base/digest.h"
#include "base/digest_set.h"
#include "base/log.h"
#include "kdb/cli/files.h"
#include "kdb/cli/grid.h"
#include "kdb/cli/json.h"
#include "kdb/cli/options.h"

/* The files that were built from one source for one arch. */
struct group {
    size_t first, end;
    struct digest_set shared;
    bool has_distinct_options;
};

static void group_free(struct group *group)
{
    digest_set_free(&group->shared);
}

/* Keeps in `shared` only the options that `args` has too. The `first` args fill it. */
static bool intersect(struct digest_set *shared, struct span args, bool first, struct error *err)
{
    struct digest_set both = {0};
    for (struct span option; options_next(&args, &option);) {
        uint64_t digest = digest_of(option, 0);
        if (first || digest_set_has(shared, digest))
            digest_set_add(&both, digest);
    }
    digest_set_free(shared);
    *shared = both;
    return buffer_ok(&both.values, err);
}

/* Takes the next option that is not shared off `args`. False at the end. */
static bool next_distinct(struct digest_set *shared, struct span *args, struct span *option)
{
    while (options_next(args, option))
        if (!digest_set_has(shared, digest_of(*option, 0)))
            return true;
    return false;
}

static int by_group(const void *left, const void *right)
{
    const struct tree_file *a = left, *b = right;
    int order = span_compare(key_path_head(a->path), key_path_head(b->path));
    return order ? order : strcmp(a->path, b->path);
}

/* Moves a zeroed or used `group` on to the next one. */
static bool group_next(struct group *group, const struct vector *found, struct error *err)
{
    group_free(group);
    *group = (struct group){.first = group->end, .end = group->end};
    const struct tree_file *first = found->items[group->first];
    struct span name = key_path_head(first->path);
    for (; group->end < found->count; group->end++) {
        const struct tree_file *file = found->items[group->end];
        if (!span_equal(key_path_head(file->path), name))
            break;
        if (!intersect(&group->shared, file->args, file == first, err))
            return false;
    }
    for (size_t i = group->first; i < group->end && !group->has_distinct_options; i++) {
        struct span args = ((const struct tree_file *)found->items[i])->args, option;
        group->has_distinct_options = next_distinct(&group->shared, &args, &option);
    }
    return true;
}

static void describe(struct group *group, struct span args, struct buffer *text)
{
    if (group->end - group->first == 1)
        return;
    /* They differ in order or in spacing, which only the whole text shows. */
    if (!group->has_distinct_options) {
        buffer_add_text(text, "'");
        buffer_add(text, args);
        buffer_add_text(text, "'");
        return;
    }
    for (struct span option; next_distinct(&group->shared, &args, &option);) {
        buffer_add_text(text, text->size ? " " : "");
        buffer_add(text, option);
    }
    buffer_add_text(text, text->size ? "" : "(only the shared options)");
}

/* Counts a miss, and gives the files among which to look for its nearest. */
static const struct vector *candidates(const struct vector *stored, size_t *misses)
{
    static const struct vector none;
    return ++*misses <= NEAREST_KEYS_MAX ? stored : &none;
}

static void print_missing(const struct logged_key *key, const struct vector *stored)
{
    int size = (int)span_head(key->args, KEY_MAX).size;
    if (key->trouble) {
        log_warning("the log does not tell which kernel it means, since %s: %.*s; args: %.*s",
                    key->trouble, SPAN_BRIEF(key->name), size, key->args.data);
        return;
    }
    log_info("in no store: %.*s; args: %.*s", SPAN_BRIEF(key->name), size, key->args.data);
    AUTO(nearest_key_free)
    struct nearest_key nearest = nearest_key_find(stored, key->name, key->args);
    AUTO_BUFFER struct buffer text = {0};
    if (!nearest.file)
        return;
    nearest_key_describe(&nearest, &text);
    log_info("  %s", buffer_span(&text).data);
}

bool found_print_text(struct vector *found, const struct logged_keys *log,
                      const struct vector *stored, struct error *err)
{
    static const struct column columns[2] = {{0}};
    AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
    AUTO(group_free) struct group group = {0};
    vector_sort(found, by_group);
    for (size_t i = 0; i < found->count; i++) {
        const struct tree_file *file = found->items[i];
        AUTO_BUFFER struct buffer text = {0};
        if (i == group.end && !group_next(&group, found, err))
            return false;
        describe(&group, file->args, &text);
        if (!buffer_ok(&text, err))
            return false;
        grid_text(&grid, COLOUR_NONE, span_of(file->path));
        grid_text(&grid, text.size ? COLOUR_YELLOW : COLOUR_NONE, buffer_span(&text));
    }
    if (!grid_print(&grid, err))
        return false;
    for (size_t i = 0, misses = 0; i < log->keys.count; i++)
        if (!((const struct logged_key *)log->keys.items[i])->found)
            print_missing(log->keys.items[i], candidates(stored, &misses));
    for (size_t i = 0; i < log->hits.count; i++)
        if (!((const struct logged_hit *)log->hits.items[i])->found)
            log_info("a hit of the preloaded library, from a store that SOURCE lacks: %s",
                     ((const struct logged_hit *)log->hits.items[i])->path);
    return true;
}

static json_t *options_to_json(const struct buffer *options)
{
    json_t *array = json_array();
    for (struct span rest = buffer_span(options); rest.size;)
        json_push(&array, json_text(span_split(&rest, '\0')));
    return array;
}

static void put_nearest(json_t **object, const struct logged_key *key, const struct vector *stored)
{
    AUTO(nearest_key_free)
    struct nearest_key nearest = nearest_key_find(stored, key->name, key->args);
    if (!nearest.file)
        return;
    json_t *other = json_object();
    json_put_string(&other, "path", nearest.file->path);
    json_put(&other, "only_in_log", options_to_json(&nearest.only_asked));
    json_put(&other, "only_in_store", options_to_json(&nearest.only_stored));
    json_put(object, "nearest", other);
}

static json_t *file_to_json(struct group *group, const struct tree_file *file)
{
    json_t *object = json_object(), *options = json_array();
    struct span args = file->args;
    for (struct span option; next_distinct(&group->shared, &args, &option);)
        json_push(&options, json_text(option));
    json_put_string(&object, "path", file->path);
    json_put_string(&object, "arch", file->arch);
    json_put_text(&object, "name", file->name);
    json_put_text(&object, "args", file->args);
    json_put_string(&object, "store", kernel_origin(file->kernel).path);
    json_put(&object, "distinct_options", options);
    return object;
}

bool found_print_json(struct vector *found, const struct logged_keys *log,
                      const struct vector *stored, struct error *err)
{
    json_t *files = json_array();
    AUTO(group_free) struct group group = {0};
    vector_sort(found, by_group);
    for (size_t i = 0; i < found->count; i++) {
        if (i == group.end && !group_next(&group, found, err)) {
            json_decref(files);
            return false;
        }
        json_push(&files, file_to_json(&group, found->items[i]));
    }
    json_t *missing = json_array(), *unclear = json_array(), *top = json_object();
    for (size_t i = 0, misses = 0; i < log->keys.count; i++) {
        const struct logged_key *key = log->keys.items[i];
        if (key->found)
            continue;
        json_t *object = json_object();
        json_put_text(&object, "name", key->name);
        json_put_text(&object, "args", key->args);
        if (key->trouble)
            json_put_string(&object, "cause", key->trouble);
        else
            put_nearest(&object, key, candidates(stored, &misses));
        json_push(key->trouble ? &unclear : &missing, object);
    }
    json_put(&top, "found", files);
    json_put(&top, "missing", missing);
    if (!unclear || json_array_size(unclear))
        json_put(&top, "unclear", STEAL(unclear));
    json_decref(unclear);
    return json_print(top, err);
}
