/*
 * The keys in a MIOpen log of level 6. After any prefix, and "Loading", "Saving" or their like:
 *
 *   binary for: conv.s ;args: ARGS              ROCm 3.7
 *   binary for: conv.s.o; args: ARGS            4.2 to 6.1
 *   binary for: <md5>.o size=123; args: ARGS    4.2 to 5.4, for a source that was given as text
 *   binary for: "conv.s.o"; args: ARGS          from 6.2
 */
#include "kdb/find/log.h"

#include "base/text.h"

#include <stdio.h>

#define KEY_START " binary for: "
#define SEPARATOR "; args:"
#define OLD_SEPARATOR " ;args:"
#define SIZE_SUFFIX " size="
#define COLOUR_OFF "\033[0m"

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

struct logged_key *logged_keys_find(struct logged_keys *log, struct span name, struct span args)
{
    return table_find(&log->table, &(struct logged_key){.name = name, .args = args});
}

void logged_keys_free(struct logged_keys *log)
{
    table_free(&log->table, NULL);
    vector_free_items(&log->keys);
}

static bool add_key(struct logged_keys *log, struct span name, struct span args, struct error *err)
{
    if (logged_keys_find(log, name, args))
        return true;
    struct logged_key *key = malloc(sizeof *key + name.size + args.size);
    if (!vector_adopt(&log->keys, key, err))
        return false;
    char *text = (char *)(key + 1);
    memcpy(text, name.data, name.size);
    memcpy(text + name.size, args.data, args.size);
    *key = (struct logged_key){.name = {text, name.size}, .args = {text + name.size, args.size}};
    return table_add(&log->table, key, err);
}

/* Splits `text` around the first `mark`. */
static bool cut(struct span text, const char *mark, struct span *before, struct span *after)
{
    const char *at = text.size ? memmem(text.data, text.size, mark, strlen(mark)) : NULL;
    if (!at)
        return false;
    *before = span_head(text, (size_t)(at - text.data));
    *after = span_skip(text, before->size + strlen(mark));
    return true;
}

/* Undoes what C++ does to a path that it prints. */
static void add_name(struct buffer *name, struct span text)
{
    struct span before, after;
    uint64_t size;
    if (text.size >= 2 && span_starts(text, "\"") && span_ends(text, "\"")) {
        for (size_t i = 1; i < text.size - 1; i++) {
            i += text.data[i] == '\\';
            buffer_add(name, (struct span){text.data + i, 1});
        }
    } else if (cut(text, SIZE_SUFFIX, &before, &after) &&
               text_number(after, 10, UINT64_MAX, &size)) {
        buffer_add(name, before);
    } else {
        buffer_add(name, text);
    }
}

static struct span trim_end(struct span line)
{
    while (span_ends(line, "\n") || span_ends(line, "\r") || span_ends(line, COLOUR_OFF))
        line.size -= span_ends(line, COLOUR_OFF) ? strlen(COLOUR_OFF) : 1;
    return line;
}

static bool read_line(struct logged_keys *log, struct span line, struct error *err)
{
    struct span prefix, rest, text, args;
    if (!cut(trim_end(line), KEY_START, &prefix, &rest))
        return true;
    bool old = !cut(rest, SEPARATOR, &text, &args);
    if (old && !cut(rest, OLD_SEPARATOR, &text, &args))
        return true;
    AUTO_BUFFER struct buffer name = {0};
    add_name(&name, text);
    buffer_add_text(&name, old ? ".o" : "");
    /* One space is the log's. Any other belongs to the key. */
    return buffer_ok(&name, err) &&
           add_key(log, buffer_span(&name), span_skip(args, span_starts(args, " ")), err);
}

static void close_file(FILE *const *file)
{
    if (*file && *file != stdin)
        fclose(*file);
}

bool logged_keys_read(struct logged_keys *log, const char *path, struct error *err)
{
    bool piped = strcmp(path, "-") == 0;
    const char *shown = piped ? "standard input" : path;
    if (!table_init(&log->table, hash_key, same_key, err))
        return false;
    AUTO(close_file) FILE *file = piped ? stdin : fopen(path, "re");
    if (!file)
        return fail_on_path(err, shown);
    AUTO_FREE char *line = NULL;
    size_t room = 0;
    for (ssize_t size; (size = getline(&line, &room, file)) >= 0;)
        if (!read_line(log, (struct span){line, (size_t)size}, err))
            return false;
    if (!feof(file))
        return fail_on_path(err, shown);
    return log->keys.count > 0 ||
           fail_at(err, EINVAL, shown,
                   "no 'Loading binary for:' or 'Saving binary for:' line" REMEDY
                   "run the program with MIOPEN_LOG_LEVEL=6 and give its standard error, as plain "
                   "text");
}
