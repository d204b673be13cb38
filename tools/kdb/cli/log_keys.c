/*
 * At level 6, after any prefix, and "Loading", "Saving" or their like:
 *
 *   binary for: conv.s ;args: ARGS              ROCm 3.7
 *   binary for: conv.s.o; args: ARGS            4.2 to 6.1
 *   binary for: <md5>.o size=123; args: ARGS    4.2 to 5.4, for a source that was given as text
 *   binary for: "conv.s.o"; args: ARGS          from 6.2
 *
 * ARGS end in -mcpu=GPU, except for MLIR's. That tells where a wrapped key or a suffix starts.
 */
#include "kdb/cli/log_keys.h"

#include "base/bounds.h"
#include "base/text.h"
#include "kdb/cli/log_text.h"

#include <ctype.h>
#include <linux/limits.h>

#define KEY_START "binary for:"
#define SIZE_SUFFIX "size="
#define HIT_START "kdbfs: hit "
#define CACHE_VIEW "/.miopen/cache/"
#define KEYS_MAX (256 * MIB)

static unsigned long hash_key(const void *item, unsigned long seed)
{
    const struct logged_key *key = item;
    return table_hash(key->args, table_hash(key->name, seed));
}

static bool same_key(const void *left, const void *right)
{
    const struct logged_key *a = left, *b = right;
    return span_equal(a->name, b->name) && span_equal(a->args, b->args);
}

static unsigned long hash_hit(const void *item, unsigned long seed)
{
    return table_hash(span_of(((const struct logged_hit *)item)->path), seed);
}

static bool same_hit(const void *a, const void *b)
{
    return strcmp(((const struct logged_hit *)a)->path, ((const struct logged_hit *)b)->path) == 0;
}

struct logged_key *logged_keys_find(struct logged_keys *log, struct span name, struct span args)
{
    return log->keys.count
               ? table_find(&log->key_table, &(struct logged_key){.name = name, .args = args})
               : NULL;
}

static struct logged_hit *new_hit(struct span path)
{
    struct logged_hit *hit = calloc(1, sizeof *hit + path.size + 1);
    if (hit)
        memcpy(hit->path, path.data, path.size);
    return hit;
}

struct logged_hit *logged_hits_find(struct logged_keys *log, struct span path)
{
    AUTO_FREE struct logged_hit *wanted = log->hits.count ? new_hit(path) : NULL;
    return wanted ? table_find(&log->hit_table, wanted) : NULL;
}

void logged_keys_free(struct logged_keys *log)
{
    table_free(&log->key_table, NULL);
    table_free(&log->hit_table, NULL);
    vector_free_items(&log->keys);
    vector_free_items(&log->hits);
}

static bool count_bytes(struct logged_keys *log, size_t size, struct error *err)
{
    log->bytes += size + sizeof(struct logged_key);
    return log->bytes <= KEYS_MAX ||
           fail(err, EFBIG, "its distinct keys pass the limit of %zu MiB", KEYS_MAX / MIB);
}

static bool add_key(struct logged_keys *log, struct logged_key seen, struct error *err)
{
    struct logged_key *key = logged_keys_find(log, seen.name, seen.args);
    if (key) {
        key->hit |= seen.hit;
        key->missed |= seen.missed;
        key->is_altered &= seen.is_altered;
        key->is_doubtful &= seen.is_doubtful;
        return true;
    }
    if (!count_bytes(log, seen.name.size + seen.args.size, err))
        return false;
    key = malloc(sizeof *key + seen.name.size + seen.args.size);
    if (!vector_adopt(&log->keys, key, err))
        return false;
    char *text = (char *)(key + 1);
    *key = seen;
    key->name.data = memcpy(text, seen.name.data, seen.name.size);
    key->args.data = memcpy(text + seen.name.size, seen.args.data, seen.args.size);
    return table_add(&log->key_table, key, err);
}

/* Splits `text` around the first `mark`. */
static bool cut(struct span text, const char *mark, struct span *before, struct span *after)
{
    const char *at = span_find(text, mark);
    if (!at)
        return false;
    *before = span_head(text, (size_t)(at - text.data));
    *after = span_skip(text, before->size + strlen(mark));
    return true;
}

/* Takes off the quotes, which CSV, HTML, a logger or a word processor may have changed. */
static bool unquote(struct span *text)
{
    static const char *const quotes[][2] = {{"\"\"", "\"\""},
                                            {"\"", "\""},
                                            {"\\\"", "\\\""},
                                            {"&quot;", "&quot;"},
                                            {"\u201c", "\u201d"}};
    for (size_t i = 0; i < COUNT_OF(quotes); i++) {
        size_t size = strlen(quotes[i][0]);
        if (text->size >= 2 * size && span_starts(*text, quotes[i][0]) &&
            span_ends(*text, quotes[i][1])) {
            *text = span_head(span_skip(*text, size), text->size - 2 * size);
            return true;
        }
    }
    return false;
}

/* Undoes what C++ does to a path that it prints. */
static void add_name(struct buffer *name, struct span text)
{
    struct span before, after;
    uint64_t size;
    bool quoted = unquote(&text);
    if (!quoted && cut(text, SIZE_SUFFIX, &before, &after) &&
        text_number(after, 10, UINT64_MAX, &size))
        text = log_trim(before);
    for (size_t i = 0; i < text.size; i++) {
        i += quoted && text.data[i] == '\\' && i + 1 < text.size;
        buffer_add(name, (struct span){text.data + i, text.data[i] != '\n'});
    }
}

static bool take_digit(struct span *text, char *digit)
{
    struct span rest = span_skip(*text, span_starts(*text, "\n"));
    if (!rest.size || !isxdigit((unsigned char)rest.data[0]))
        return false;
    *digit = rest.data[0];
    *text = span_skip(rest, 1);
    return true;
}

/* A GPU's name has a fixed length, so what is glued to it does not count. */
static bool take_mcpu(struct span *text)
{
    char first, next;
    if (!log_take(text, "-mcpu=gfx") || !take_digit(text, &first))
        return false;
    for (int left = first == '1' ? 3 : 2; left > 0; left--)
        if (!take_digit(text, &next))
            return false;
    while (log_take(text, ":sramecc+") || log_take(text, ":sramecc-") ||
           log_take(text, ":xnack+") || log_take(text, ":xnack-"))
        continue;
    return true;
}

/* The size up to the end of the last -mcpu= on the first line that has one, or 0. */
static size_t measure_args(struct span text)
{
    size_t size = 0;
    for (size_t at = 0; at < text.size && !(size && text.data[at] == '\n'); at++) {
        struct span rest = span_skip(text, at);
        if (text.data[at] == '-' && take_mcpu(&rest)) {
            size = text.size - rest.size;
            at = size - 1;
        }
    }
    return size;
}

/* The rest of a wrapped key has options, and after its first word nothing else. */
static bool looks_like_options(struct span line)
{
    if (line.size && strchr(">{[|#", line.data[0]))
        return false;
    size_t plain_words = 0;
    for (bool first = true; line.data; first = false) {
        struct span word = span_split(&line, ' ');
        if (word.size)
            plain_words = word.data[0] == '-' ? 0 : plain_words + 1;
        if (plain_words > 1 || (first && (span_ends(word, ":") || span_ends(word, "]"))))
            return false;
    }
    return true;
}

static void add_with_plain_spaces(struct logged_key *key, struct span line, struct buffer *args)
{
    for (size_t at = 0; at < line.size;) {
        size_t space = line.data[at] == ' ' ? 0 : log_space(span_skip(line, at));
        if (space) {
            key->is_altered = true;
            buffer_add(args, span_head(line, at));
            buffer_add_text(args, " ");
            line = span_skip(line, at + space);
        }
        at = space ? 0 : at + 1;
    }
    buffer_add(args, line);
}

/* A line end stood for a space before an option, and for nothing inside a word. */
static void add_args(struct logged_key *key, struct span text, struct buffer *args)
{
    for (bool first = true; text.data; first = false) {
        struct span line = span_split(&text, '\n');
        key->is_altered |= !first;
        key->is_doubtful |= !first && !looks_like_options(line);
        buffer_add_text(args, !first && span_starts(line, "-") && !span_ends(buffer_span(args), " ")
                                  ? " "
                                  : "");
        add_with_plain_spaces(key, line, args);
    }
}

/* As journalctl and pagers mark a line that they have cut. */
static struct span without_ellipsis(struct span line)
{
    return span_head(line,
                     line.size - (span_ends(line, "...") || span_ends(line, "\u2026") ? 3 : 0));
}

/* `before` ends with the verb, and `text` is all up to the next message. */
static bool read_key(struct logged_keys *log, struct span before, struct span text, bool is_altered,
                     struct error *err)
{
    struct span rest = span_head(text, KEY_MAX + PATH_MAX), separator = {0};
    while (rest.size && !separator.data) {
        span_split(&rest, ';');
        struct span after = rest;
        if (log_take(&rest, "args:"))
            separator = span_head(after, after.size - rest.size);
    }
    if (!separator.data)
        return true;
    AUTO_BUFFER struct buffer name = {0}, args = {0};
    struct span spelled = span_head(text, (size_t)(separator.data - text.data) - 1);
    bool is_old = span_is(separator, "args:") && span_ends(spelled, " ");
    add_name(&name, log_trim(spelled));
    buffer_add_text(&name, is_old && !span_ends(buffer_span(&name), ".o") ? ".o" : "");
    /* One space is the log's. Any other belongs to the key. */
    rest = span_skip(rest, span_starts(rest, "\n") ? 0 : log_space(rest));
    size_t size = span_ends(buffer_span(&name), ".mlir.o") ? 0 : measure_args(rest);
    struct logged_key key = {.is_ended = size > 0,
                             .is_altered = is_altered || !(is_old || span_is(separator, " args:")),
                             .hit = log_take_back(&before, "loaded"),
                             .missed = log_take_back(&before, "Unable to load") ||
                                       log_take_back(&before, "Saving")};
    add_args(&key, size ? span_head(rest, size) : without_ellipsis(span_split(&rest, '\n')), &args);
    key.name = buffer_span(&name);
    key.args = buffer_span(&args);
    log->keeps_spaces |=
        !key.is_altered && (span_starts(key.args, " ") || span_find(key.args, "  "));
    return buffer_ok(&name, err) && buffer_ok(&args, err) && add_key(log, key, err);
}

/* Moves `before` on to the next KEY_START, and gives what follows that. */
static struct span find_key(struct span piece, size_t from, struct span *before)
{
    for (struct span rest = span_skip(piece, from); rest.size;) {
        span_split(&rest, ':');
        *before = span_head(piece, piece.size - rest.size);
        if (rest.data && log_take_back(before, KEY_START))
            return rest;
    }
    *before = piece;
    return (struct span){0};
}

static bool read_keys(struct logged_keys *log, struct span piece, struct error *err)
{
    struct span before, next_before;
    for (struct span text = find_key(piece, 0, &before), next; text.data;
         text = next, before = next_before) {
        size_t start = (size_t)(text.data - piece.data);
        next = find_key(piece, start, &next_before);
        struct span own = span_head(text, next_before.size - start), ignored;
        cut(own, LOG_MARK "(", &own, &ignored);
        bool is_altered =
            !span_is(span_head(span_skip(piece, before.size), start - before.size), KEY_START);
        if (!read_key(log, before, own, is_altered, err))
            return false;
    }
    return true;
}

static bool read_hits(struct logged_keys *log, struct span piece, struct error *err)
{
    for (struct span ignored, path; cut(piece, HIT_START, &ignored, &piece);) {
        if (!cut(span_split(&piece, '\n'), CACHE_VIEW, &ignored, &path))
            continue;
        path = span_head(span_split(&path, ' '), PATH_MAX);
        if (logged_hits_find(log, path))
            continue;
        struct logged_hit *hit = new_hit(path);
        if (!vector_adopt(&log->hits, hit, err) || !table_add(&log->hit_table, hit, err) ||
            !count_bytes(log, path.size, err))
            return false;
    }
    return true;
}

bool logged_keys_add(void *context, struct span piece, struct error *err)
{
    struct logged_keys *log = context;
    return (log->hit_table.hash || (table_init(&log->key_table, hash_key, same_key, err) &&
                                    table_init(&log->hit_table, hash_hit, same_hit, err))) &&
           read_keys(log, piece, err) && read_hits(log, piece, err);
}

bool logged_keys_read(struct logged_keys *log, const char *path, struct error *err)
{
    return log_text_read(path, logged_keys_add, log, err) &&
           (log->keys.count || log->hits.count ||
            fail_at(err, EINVAL, log_text_name(path),
                    "no 'Loading binary for:' or 'Saving binary for:' line" REMEDY
                    "run the program with MIOPEN_LOG_LEVEL=6 and give its standard error"));
}
