#include "kdb/doctor/log.h"

#include "base/digest.h"
#include "kdb/cli/log_match.h"
#include "kdb/cli/log_text.h"
#include "kdb/cli/options.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "source/suggest.h"

#include <ctype.h>

#define MESSAGE_MAX 1024 /* of which the words that tell it are a part */
#define SHOWN_MAX 300
#define DISTINCT_MAX 200
#define WRAP_MIN 30 /* columns */
#define WORD_MAX 20

static const struct known_message {
    const char *words, *kind;
    bool is_problem;
    const char *explanation;
} known_messages[] = {
#define MESSAGE(words, kind, is_problem, explanation) {words, kind, is_problem, explanation},
#include "kdb/doctor/messages.def"
#undef MESSAGE
};

struct seen_message {
    uint64_t digest;
    const struct known_message *known; /* or NULL */
    bool is_error;
    size_t count;
    const char *text, *file; /* of the first; `file` may be NULL */
};

struct log_reading {
    struct exam *exam;
    struct logged_keys *keys;
    struct vector seen;
    size_t lines, left_out;
    bool has_status; /* a framework has named the status of a call that failed */
};

/* Whether they start in the first `reach` bytes. */
static bool contains(struct span text, size_t reach, const char *words)
{
    for (; text.size && reach; text = span_skip(text, 1), reach--)
        if (text.data[0] == words[0] && log_take((struct span[]){text}, words))
            return true;
    return false;
}

static const struct known_message *find_known(struct span text, size_t reach)
{
    for (size_t i = 0; i < COUNT_OF(known_messages); i++)
        if (contains(text, reach, known_messages[i].words))
            return &known_messages[i];
    return NULL;
}

/* Later lines may be the job's own, so they count only while they look like a wrapped line's. */
static const struct known_message *recognise(struct span text)
{
    struct span rest = text;
    const struct known_message *known = find_known(text, span_split(&rest, '\n').size);
    if (known)
        return known;
    size_t width = span_split(&rest, '\n').size;
    for (size_t last = width; width >= WRAP_MIN && last + WORD_MAX >= width && rest.data;) {
        struct span after = rest;
        last = span_split(&after, '\n').size;
        if (last > width + WORD_MAX)
            break;
        rest = after;
    }
    return find_known(text, text.size - rest.size);
}

/* Ranks, sizes and addresses differ from one line to the next. */
static uint64_t digest_of_words(struct span text, uint64_t seed)
{
    char letters[MESSAGE_MAX];
    size_t size = 0;
    for (size_t i = 0; i < text.size && size < sizeof letters; i++)
        if (isalpha((unsigned char)text.data[i]) && !isxdigit((unsigned char)text.data[i]))
            letters[size++] = text.data[i];
    return digest_of((struct span){letters, size}, seed);
}

static void add_message(struct log_reading *reading, struct span text, bool is_error)
{
    const struct known_message *known = recognise(text);
    struct span line = log_trim(span_split((struct span[]){text}, '\n'));
    const char *suffix = span_find(line, " [repeated "); /* Ray's */
    line = suffix ? span_head(line, (size_t)(suffix - line.data)) : line;
    struct span file = expect_file_in(line);
    /* MIOpen has the same words for a missing store and for missing records. */
    if (known && strcmp(known->kind, "log-missing-store") == 0 && file.size &&
        !span_ends(file, "kdb"))
        known = recognise(span_of("File is unreadable"));
    uint64_t digest = known ? digest_of_words(file, digest_of(span_of(known->kind), 0))
                            : digest_of_words(line, is_error);
    for (size_t i = 0; i < reading->seen.count; i++) {
        struct seen_message *seen = reading->seen.items[i];
        if (seen->digest == digest) {
            seen->count++;
            return;
        }
    }
    if (reading->seen.count >= (known ? 2 : 1) * DISTINCT_MAX) {
        reading->left_out++;
        return;
    }
    struct exam *exam = reading->exam;
    const struct seen_message seen = {
        digest,
        known,
        is_error,
        1,
        exam_own(exam, strndup(line.data, span_head(line, SHOWN_MAX).size)),
        file.size ? exam_own(exam, strndup(file.data, file.size)) : NULL};
    exam_add(exam, &reading->seen, &seen, sizeof seen);
}

static struct span find_mark(struct span text)
{
    const char *at = span_find(text, LOG_MARK);
    return at ? span_skip(text, (size_t)(at - text.data)) : (struct span){0};
}

/* "MIOpen(HIP): Warning [Function] ...", perhaps with a time before the colon; or a throw. */
static bool take_heading(struct span *text, bool *is_trouble, bool *is_error)
{
    *is_trouble = *is_error = log_take(text, "MIOpen Error:");
    if (*is_error || !(log_take(text, "MIOpen(HIP)") || log_take(text, "MIOpen(OpenCL)")))
        return *is_error;
    while (text->size && (log_space(*text) || strchr("0123456789.:", text->data[0])))
        *text = span_skip(*text, log_space(*text) ? log_space(*text) : 1);
    *is_error = log_take(text, "Error") || log_take(text, "Fatal");
    *is_trouble = *is_error || log_take(text, "Warning");
    return true;
}

static struct span up_to_next_heading(struct span text)
{
    bool ignored;
    text = span_head(text, MESSAGE_MAX);
    for (struct span at = find_mark(text); at.size; at = find_mark(span_skip(at, 1)))
        if (take_heading((struct span[]){at}, &ignored, &ignored))
            return span_head(text, text.size - at.size);
    return text;
}

/* An exception that MIOpen does not catch has no heading. */
static void read_aborts(struct log_reading *reading, struct span piece)
{
    struct span rest = piece;
    for (const char *at; (at = span_find(rest, "filesystem error: "));) {
        rest = span_skip(rest, (size_t)(at - rest.data));
        struct span line = span_head(span_split(&rest, '\n'), MESSAGE_MAX);
        if (contains(line, line.size, "miopen") || expect_file_in(line).size) {
            reading->lines++;
            add_message(reading, line, true);
        }
    }
    rest = piece;
    for (const char *at; (at = span_find(rest, "instance of 'miopen::Exception'"));) {
        rest = span_skip(rest, (size_t)(at - rest.data));
        struct span heading = span_split(&rest, '\n'), what = log_trim(span_split(&rest, '\n'));
        reading->lines++;
        add_message(reading, span_head(what.size ? what : heading, MESSAGE_MAX), true);
    }
    reading->has_status |= span_find(piece, "Error: miopenStatus") != NULL;
}

static bool read_piece(void *context, struct span piece, struct error *err)
{
    struct log_reading *reading = context;
    for (struct span at = find_mark(piece); at.size; at = find_mark(span_skip(at, 1))) {
        struct span text = at;
        bool is_trouble, is_error;
        if (!take_heading(&text, &is_trouble, &is_error))
            continue;
        reading->lines++;
        if (is_trouble)
            add_message(reading, log_trim(up_to_next_heading(text)), is_error);
    }
    read_aborts(reading, piece);
    return logged_keys_add(reading->keys, piece, err);
}

static void report_message(struct exam *exam, const struct seen_message *seen)
{
    const struct known_message *known = seen->known;
    const char *explanation =
        known ? known->explanation
              : "kdb does not know this message; it names none of MIOpen's caches";
    if (!known && seen->file)
        explanation = "kdb does not know this message";
    report_remark(exam, known ? known->is_problem : seen->is_error,
                  known            ? known->kind
                  : seen->is_error ? "log-error"
                                   : "log-warning",
                  seen->text, NULL,
                  exam_text(exam, "is in the log %zu time%s. %s", seen->count, plural(seen->count),
                            explanation));
    if (seen->file)
        expect_from_log(exam, seen->file);
}

bool log_examine(struct exam *exam, const char *path, struct logged_keys *keys, struct error *err)
{
    struct log_reading reading = {exam, keys, .lines = 0};
    bool read = log_text_read(path, read_piece, &reading, err);
    for (size_t i = 0; i < reading.seen.count; i++)
        report_message(exam, reading.seen.items[i]);
    vector_free(&reading.seen);
    if (reading.left_out)
        report_note(exam, "log-warning", log_text_name(path), NULL,
                    "has %zu more warnings and errors, of too many kinds to list",
                    reading.left_out);
    if (read && !reading.lines && reading.has_status)
        report_finding(exam, "log-error", log_text_name(path), NULL,
                       "has a call to MIOpen that failed, but not MIOpen's own message, which says "
                       "why. That goes to standard error, so save that too");
    else if (read && !reading.lines && !keys->keys.count && !keys->hits.count)
        report_note(exam, "log-silent", log_text_name(path), NULL,
                    "has no line of MIOpen's. It is silent about most slow starts, so run the job "
                    "with MIOPEN_LOG_LEVEL=6 and save its standard error");
    return read;
}

static bool open_stores(struct exam *exam, const char *source, struct files *files)
{
    struct error ignored;
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    const char *const places[] = {exam->model.cache, exam->model.run_userdb, exam->model.system};
    for (size_t i = 0; !source && i < COUNT_OF(places); i++)
        if (places[i] && is_present(places[i]))
            exam->out_of_memory |= !source_spec_add(&spec, SOURCE_PATH, places[i], &ignored);
    return (!source || suggest_source(&spec, source, &ignored)) && spec.count &&
           files_open_frozen(files, &spec, QUERY_MIOPEN, &ignored);
}

static void report_miss(struct exam *exam, const struct logged_key *key,
                        const struct vector *stored)
{
    AUTO(nearest_key_free)
    struct nearest_key nearest = nearest_key_find(stored, key->name, key->args);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add_text(&text, key->found ? "was compiled, and is stored now; " : "is in no store; ");
    if (nearest.file)
        nearest_key_describe(&nearest, &text);
    else
        buffer_add_text(&text, "there is no other kernel of its source");
    report_note(exam, "log-miss", exam_text(exam, "%.*s", SPAN_BRIEF(key->name)), NULL, "%s",
                exam_buffer(exam, &text));
}

void log_examine_keys(struct exam *exam, const char *path, struct logged_keys *keys,
                      const char *source)
{
    struct error ignored;
    AUTO_FILES struct files files = {0};
    AUTO(vector_free) struct vector matched = {0};
    if (!keys->keys.count && !keys->hits.count)
        return;
    if (open_stores(exam, source, &files))
        exam->out_of_memory |= !log_match(keys, &files, &matched, &ignored);
    nearest_key_prepare(&files.list);
    size_t hits = 0, misses = 0;
    for (size_t i = 0; i < keys->keys.count; i++) {
        const struct logged_key *key = keys->keys.items[i];
        bool missed = key->missed || (!key->hit && !key->found && !key->trouble);
        hits += !missed && (key->hit || key->found);
        if (key->trouble && !key->hit)
            report_note(exam, "log-unclear", log_text_name(path), NULL,
                        "does not tell which kernel it means everywhere, since %s", key->trouble);
        else if (missed && misses < NEAREST_KEYS_MAX)
            report_miss(exam, key, &files.list);
        misses += missed;
    }
    /* At level 6 the preloaded library names each hit in both ways. */
    hits = hits > keys->hits.count ? hits : keys->hits.count;
    report_note(exam, "log-keys", log_text_name(path), NULL, "%zu kernel%s loaded, %zu compiled",
                hits, plural(hits), misses);
}
