#include "tuning/read.h"

#include "base/clock.h"
#include "base/directory.h"
#include "base/interrupt.h"
#include "base/path.h"
#include "store/formats/perf_db.h"
#include "tuning/problem.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#define HEAD_SIZE ((size_t)64 * 1024)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SQLITE_MAGIC "SQLite format 3"
#define SNAPSHOT_ATTEMPTS 20
#define SNAPSHOT_PAUSE (10 * MILLISECOND)

static bool add_line(struct tuning_set *set, struct tuning_file *file, const struct line *line,
                     struct error *err)
{
    struct tuning_record record = {line->key,  line->solver, line->items,
                                   line->time, line->items,  NULL};
    if (file->parts.kind == TUNING_FIND)
        return tuning_put(set, file, &record, err);
    record = (struct tuning_record){.key = line->key, .time = INFINITY};
    for (struct span rest = line->items; rest.size;) {
        record.value = span_split(&rest, ';');
        record.solver = span_split(&record.value, ':');
        if (!tuning_rival(file, &record) && !tuning_put(set, file, &record, err))
            return false;
    }
    return true;
}

/* Fills in what is wrong with a line that is good in itself. */
static void judge_in_place(struct tuning_file *file, const struct line *line, bool is_ended,
                           struct tuning_fault *fault)
{
    /* A database has a row for each solver. */
    if (!file->parts.sqlite && tuning_lookup(file, line->key)) {
        fault->effect = LINE_IGNORED;
        fault->cause = "an earlier line has the same key";
    } else if (!is_ended) {
        fault->effect = file->parts.kind == TUNING_FIND ? LINE_FAILS : LINE_IGNORED;
        fault->is_kept = line->is_checkable;
        fault->cause = fault->is_kept
                           ? "it has no final newline, so the next record would run into it"
                           : "it has no final newline, and may be cut off";
    }
}

static struct span without_return(struct span line)
{
    while (span_ends(line, "\r"))
        line.size--;
    return line;
}

bool tuning_parse(struct tuning_set *set, struct tuning_file *file, const char *path,
                  struct span text, struct tuning_listener listener, struct error *err)
{
    for (size_t number = 1; text.size; number++) {
        struct span bytes = without_return(span_split(&text, '\n'));
        /* Files that were joined with cat have one in the middle too. */
        bool has_mark = span_starts(bytes, BYTE_ORDER_MARK);
        while (span_starts(bytes, BYTE_ORDER_MARK))
            bytes = span_skip(bytes, strlen(BYTE_ORDER_MARK));
        if (!bytes.size)
            continue;
        const struct line line = line_parse(file->parts.kind, bytes);
        struct tuning_fault fault = {path,     file,        number,     bytes,
                                     line.key, line.effect, line.cause, false};
        if (line.effect == LINE_GOOD)
            judge_in_place(file, &line, text.data != NULL, &fault);
        if (fault.effect == LINE_GOOD && has_mark) {
            fault.effect = LINE_IGNORED;
            fault.cause = "a byte order mark has become part of its key";
            fault.is_kept = true;
        }
        if (fault.effect != LINE_GOOD && listener.on_fault)
            listener.on_fault(listener.context, &fault);
        if ((fault.effect == LINE_GOOD || fault.is_kept) && !add_line(set, file, &line, err))
            return false;
    }
    return true;
}

/* Every primitive's starts with the count of dimensions, and goes on with numbers. */
static bool is_perf_key(struct span key)
{
    for (int i = 0; i < 5; i++) {
        struct span field = span_split(&key, 'x');
        if (!field.size || !key.data || field.data[0] < '0' || field.data[0] > '9' ||
            memchr(field.data, '-', field.size))
            return false;
    }
    return true;
}

/* By the first line that tells. */
static bool guess_kind(struct span head, enum tuning_kind *kind)
{
    if (span_starts(head, BYTE_ORDER_MARK))
        head = span_skip(head, strlen(BYTE_ORDER_MARK));
    while (head.size) {
        struct line line = line_parse(TUNING_FIND, without_return(span_split(&head, '\n')));
        struct problem problem;
        if (!line.key.data)
            continue;
        if (line.effect == LINE_GOOD || problem_from_find_key(line.key, &problem))
            *kind = TUNING_FIND;
        else if (is_perf_key(line.key))
            *kind = TUNING_PERF;
        else
            continue;
        return true;
    }
    return false;
}

/* Reads at most `limit` bytes. A database is not kept open: closing it drops SQLite's locks. */
static bool read_bytes(const char *path, size_t limit, struct buffer *bytes, struct error *err)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno_at(err, path, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return fail_at(err, EINVAL, path, "not a regular file");
    if (limit == TUNING_FILE_MAX && (uint64_t)status.st_size > limit)
        return fail_at(err, EFBIG, path, "larger than the limit of %zu MiB", limit / MIB);
    size_t size = (uint64_t)status.st_size < limit ? (size_t)status.st_size : limit;
    return buffer_read_at(bytes, fd, 0, size) || fail_errno_at(err, path, "cannot read it");
}

bool tuning_probe(const char *path)
{
    struct error ignored;
    struct tuning_name name;
    AUTO_BUFFER struct buffer head = {0};
    bool named = tuning_name_parse(path_base(path), &name);
    if (!read_bytes(path, HEAD_SIZE, &head, &ignored))
        return named && ignored.code == EACCES;
    if (span_starts(buffer_span(&head), SQLITE_MAGIC))
        return perf_db_probe(path) || (named && name.user);
    return guess_kind(buffer_span(&head), &name.kind) || (named && (name.user || !name.sqlite));
}

/* MIOpen may be writing it. */
static bool read_database(const char *path, struct buffer *lines, struct error *err)
{
    for (int attempt = 1; !perf_db_read(path, TUNING_FILE_MAX, lines, err); attempt++) {
        if (err->code != ESTALE || attempt == SNAPSHOT_ATTEMPTS ||
            !interrupt_sleep(SNAPSHOT_PAUSE, err))
            return false;
        buffer_free(lines);
    }
    return true;
}

bool tuning_read(struct tuning_set *set, const char *path, struct tuning_listener listener,
                 struct error *err)
{
    struct tuning_name name;
    AUTO_BUFFER struct buffer head = {0}, text = {0};
    bool named = tuning_name_parse(path_base(path), &name);
    if (!read_bytes(path, HEAD_SIZE, &head, err))
        return false;
    bool sqlite = head.size ? span_starts(buffer_span(&head), SQLITE_MAGIC) : name.sqlite;
    enum tuning_kind kind = TUNING_PERF;
    bool told = sqlite || guess_kind(buffer_span(&head), &kind);
    if (!told && name.sqlite)
        return fail_at(err, EINVAL, path, "not an SQLite database");
    if (!told && !named)
        return fail_at(err, EINVAL, path, "not a file of MIOpen's find or tuning records");
    if (head.size &&
        !(sqlite ? read_database(path, &text, err) : read_bytes(path, TUNING_FILE_MAX, &text, err)))
        return false;
    /* One stray line must not turn all the others of a file into bad ones. */
    if (named && !sqlite)
        kind = name.kind;
    struct span lines = buffer_span(&text);
    struct tuning_file *file = tuning_set_add(set, path_base(path), kind, sqlite, err);
    return file && (!text.data || vector_adopt(&set->texts, STEAL(text.data), err)) &&
           tuning_parse(set, file, path, lines, listener, err);
}
