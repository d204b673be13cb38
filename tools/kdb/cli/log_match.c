#include "kdb/cli/log_match.h"

#include "kdb/cli/log_text.h"

/* Keys that lack their end are compared with every file, so only this many are. */
#define UNENDED_MAX 1000

/* A key without its white space. */
struct bare_key {
    struct span text; /* the name, a NUL, and the args */
    struct logged_key *key;
    const struct tree_file *file; /* the first that it may mean */
    bool is_ambiguous, is_cut;
};

static void add_bare(struct buffer *out, struct span text)
{
    char *room = buffer_reserve(out, text.size), *at = room;
    while (room && text.size) {
        size_t space = log_space(text);
        if (!space)
            *at++ = text.data[0];
        text = span_skip(text, space ? space : 1);
    }
    if (room)
        buffer_resize(out, out->size + (size_t)(at - room));
}

static bool make_bare(struct buffer *out, struct span name, struct span args, struct error *err)
{
    buffer_resize(out, 0);
    add_bare(out, name);
    buffer_add(out, (struct span){"", 1});
    add_bare(out, args);
    return buffer_ok(out, err);
}

static int by_text(const void *a, const void *b)
{
    return span_compare(((const struct bare_key *)a)->text, ((const struct bare_key *)b)->text);
}

/* In a log that has kept its spaces, they count as they do for MIOpen. */
static bool list_loose(const struct logged_keys *log, struct vector *ended, struct vector *unended,
                       struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < log->keys.count; i++) {
        struct logged_key *key = log->keys.items[i];
        if (key->found || (key->is_ended && log->keeps_spaces && !key->is_altered))
            continue;
        if (!key->is_ended && unended->count == UNENDED_MAX) {
            key->trouble = "too many of its keys lack their end";
            continue;
        }
        if (!make_bare(&text, key->name, key->args, err))
            return false;
        struct bare_key *bare = malloc(sizeof *bare + text.size);
        if (!vector_adopt(key->is_ended ? ended : unended, bare, err))
            return false;
        *bare = (struct bare_key){{memcpy(bare + 1, text.data, text.size), text.size}, .key = key};
    }
    vector_sort(ended, by_text);
    return true;
}

static void offer(struct bare_key *bare, const struct tree_file *file)
{
    bare->is_ambiguous |= bare->file && !span_equal(bare->file->args, file->args);
    bare->file = bare->file ? bare->file : file;
}

static void offer_to_ended(const struct vector *ended, struct span text,
                           const struct tree_file *file)
{
    const struct bare_key wanted = {.text = text};
    for (size_t i = vector_lower_bound(ended, &wanted, by_text);
         i < ended->count && by_text(ended->items[i], &wanted) == 0; i++)
        offer(ended->items[i], file);
}

/* Such a line may have a suffix, or have lost its end. Options never follow in a suffix. */
static void offer_to_unended(struct bare_key *bare, struct span text, const struct tree_file *file)
{
    struct span suffix = span_skip(bare->text, text.size);
    if (text.size > bare->text.size)
        bare->is_cut |= span_equal(span_head(text, bare->text.size), bare->text);
    else if (span_equal(span_head(bare->text, text.size), text) &&
             (!suffix.size || strchr("[({<|#", suffix.data[0])))
        offer(bare, file);
}

static bool conclude(const struct vector *loose, struct vector *meant, struct error *err)
{
    for (size_t i = 0; i < loose->count; i++) {
        const struct bare_key *bare = loose->items[i];
        struct logged_key *key = bare->key;
        key->found = bare->file && !bare->is_ambiguous;
        if (key->found && !vector_add(meant, (void *)bare->file, err))
            return false;
        if (bare->is_ambiguous)
            key->trouble =
                "its white space has been changed, and several kernels differ only in that";
        else if (!key->found && bare->is_cut)
            key->trouble = "a line is cut off";
        else if (!key->found && key->is_doubtful)
            key->trouble = "a line is wrapped, with other text between its parts";
    }
    return true;
}

static bool match_loosely(const struct logged_keys *log, const struct files *files,
                          struct vector *meant, struct error *err)
{
    AUTO(vector_free_items) struct vector ended = {0}, unended = {0};
    AUTO_BUFFER struct buffer text = {0};
    if (!list_loose(log, &ended, &unended, err))
        return false;
    for (size_t i = 0; ended.count + unended.count && i < files->list.count; i++) {
        const struct tree_file *file = files->list.items[i];
        if (!make_bare(&text, file->name, file->args, err))
            return false;
        offer_to_ended(&ended, buffer_span(&text), file);
        for (size_t k = 0; k < unended.count; k++)
            offer_to_unended(unended.items[k], buffer_span(&text), file);
    }
    return conclude(&ended, meant, err) && conclude(&unended, meant, err);
}

static bool is_hit(struct logged_keys *log, const struct files *files, const struct tree_file *file)
{
    struct error ignored;
    AUTO_BUFFER struct buffer path = {0};
    struct logged_hit *hit =
        log->hits.count && kernel_state(file->kernel) == ROW_LIVE &&
                kernel_cache_path(files->catalog, file->kernel, &path, &ignored)
            ? logged_hits_find(log, buffer_span(&path))
            : NULL;
    if (hit)
        hit->found = true;
    return hit;
}

bool log_match(struct logged_keys *log, const struct files *files, struct vector *matched,
               struct error *err)
{
    for (size_t i = 0; i < files->list.count; i++) {
        struct tree_file *file = files->list.items[i];
        struct logged_key *key = logged_keys_find(log, file->name, file->args);
        if (key)
            key->found = true;
        if ((is_hit(log, files, file) || key) && !vector_add(matched, file, err))
            return false;
    }
    if (!match_loosely(log, files, matched, err))
        return false;
    vector_sort(matched, tree_file_order);
    vector_drop_repeats(matched);
    return true;
}
