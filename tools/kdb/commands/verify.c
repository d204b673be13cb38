/* kdb verify: every fault in every store of SOURCE. */
#include "kdb/verify/verify.h"

#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/command.h"
#include "kdb/cli/json.h"
#include "kdb/cli/output.h"
#include "source/folder.h"

#include <inttypes.h>

static const struct {
    const char *name, *outcome;
    enum colour colour;
} effects[] = {
    [EFFECT_THROWS] = {"throws", "MIOpen would throw", COLOUR_RED},
    [EFFECT_LOADS] = {"loads", "it would be loaded as it is", COLOUR_YELLOW},
    [EFFECT_MISSES] = {"misses", "it would be compiled again", COLOUR_YELLOW},
    [EFFECT_UNREADABLE] = {"unreadable", "unreadable row", COLOUR_RED},
    [EFFECT_UNUSABLE] = {"unusable", "unusable file", COLOUR_RED},
    [EFFECT_DAMAGED] = {"damaged", "database damage", COLOUR_RED},
};

bool report_add(struct report *report, const struct finding *finding, struct error *err)
{
    struct span cause = span_of(finding->cause);
    size_t store_size = strlen(finding->store);
    if (span_starts(cause, finding->store) && span_starts(span_skip(cause, store_size), ": "))
        cause = span_skip(cause, store_size + strlen(": "));
    size_t path_size = finding->path ? strlen(finding->path) : 0;
    struct finding *copy = malloc(sizeof *copy + store_size + cause.size + path_size + 3);
    if (!vector_adopt(&report->findings, copy, err))
        return false;
    char *store = (char *)(copy + 1), *text = store + store_size + 1, *path = text + cause.size + 1;
    *copy = *finding;
    copy->store = memcpy(store, finding->store, store_size + 1);
    copy->cause = memcpy(text, cause.data, cause.size + 1);
    copy->path = finding->path ? memcpy(path, finding->path, path_size + 1) : NULL;
    return true;
}

static void report_free(struct report *report)
{
    vector_free_items(&report->findings);
}

static void cleanup_source(struct source **source)
{
    source_close(*source);
}

/* A source leaves out what has a store's name but is no file, with just a warning. */
static bool verify_names(const char *directory, struct report *report, struct error *err)
{
    AUTO(folder_free) struct folder folder = {.path = allocated(strdup(directory), err)};
    if (!folder.path || !folder_refresh(&folder, err))
        return false;
    for (size_t i = 0; i < folder.stores.count; i++) {
        AUTO_FREE char *path = allocated(path_join(directory, folder.stores.items[i]), err);
        if (!path)
            return false;
        struct stat status;
        bool reached = stat(path, &status) == 0;
        if (reached && S_ISREG(status.st_mode))
            continue;
        struct finding finding = {.effect = EFFECT_UNUSABLE,
                                  .store = path,
                                  .cause =
                                      reached ? "not a regular file" : "a link that leads nowhere"};
        report->stores++;
        if (!report_add(report, &finding, err))
            return false;
    }
    return true;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Those in SOURCE, and the version directories that they stand for. */
static bool verify_directories(const struct source *source, struct report *report,
                               struct error *err)
{
    const struct vector *given = source_directories(source), *files = source_files(source);
    AUTO(vector_free_items) struct vector paths = {0};
    for (size_t i = 0; i < given->count; i++)
        if (!vector_adopt(&paths, strdup(given->items[i]), err))
            return false;
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        if (!file->named && !vector_adopt(&paths, path_directory(file->path), err))
            return false;
    }
    vector_sort(&paths, by_text);
    for (size_t i = 0; i < paths.count; i++)
        if ((i == 0 || by_text(paths.items[i - 1], paths.items[i]) != 0) &&
            !verify_names(paths.items[i], report, err))
            return false;
    return true;
}

static bool verify_source(const char *text, struct report *report, struct error *err)
{
    AUTO(cleanup_source) struct source *source = source_open(text, NULL, err);
    if (!source)
        return false;
    const struct vector *files = source_files(source);
    for (size_t i = 0; i < files->count; i++)
        if (!verify_store(files->items[i], report, err))
            return false;
    return verify_directories(source, report, err) &&
           (report->stores > 0 ||
            fail_at(err, ENOENT, text,
                    "no store found" REMEDY "give a .kdb file, or a directory that has some"));
}

static bool print_json(const struct report *report, struct error *err)
{
    json_t *findings = json_array(), *top = json_object();
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = report->findings.items[i];
        json_t *object = json_object();
        json_put_string(&object, "store", finding->store);
        json_put_text(&object, "path", finding->path ? span_of(finding->path) : (struct span){0});
        json_put(&object, "row", finding->path ? json_integer(finding->id) : json_null());
        json_put_string(&object, "effect", effects[finding->effect].name);
        json_put_string(&object, "cause", finding->cause);
        json_push(&findings, object);
    }
    json_put_number(&top, "stores", report->stores);
    json_put_number(&top, "rows", report->rows);
    json_put(&top, "findings", findings);
    return json_print(top, err);
}

static void add_count(struct buffer *line, size_t count, const char *noun)
{
    buffer_printf(line, "%zu %s%s", count, noun, plural(count));
}

static bool print_text(const struct report *report, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = report->findings.items[i];
        output_add(&line, COLOUR_BOLD, span_of(finding->store));
        buffer_add_text(&line, ": ");
        if (finding->path) {
            output_add(&line, COLOUR_NONE, span_of(finding->path));
            buffer_printf(&line, " (row %" PRId64 "): ", finding->id);
        }
        output_add(&line, effects[finding->effect].colour,
                   span_of(effects[finding->effect].outcome));
        buffer_add_text(&line, ": ");
        output_add(&line, COLOUR_NONE, span_of(finding->cause));
        if (!output_line(&line, err))
            return false;
    }
    add_count(&line, report->findings.count, "fault");
    buffer_add_text(&line, " in ");
    add_count(&line, report->rows, "row");
    buffer_add_text(&line, " of ");
    add_count(&line, report->stores, "store");
    return output_line(&line, err) && output_flush(err);
}

static int verify_main(const struct call *call, struct error *err)
{
    AUTO(report_free) struct report report = {0};
    if (!verify_source(call->operands[0], &report, err) ||
        !(call_option(call, "json") ? print_json : print_text)(&report, err))
        return EXIT_FAILURE;
    refuse(err, 0);
    for (size_t i = 0; i < report.findings.count && !error_has_reason(err); i++) {
        const struct finding *finding = report.findings.items[i];
        if (finding->effect == EFFECT_DAMAGED || finding->effect == EFFECT_THROWS)
            error_set(err, EIO, NULL,
                      "to keep the sound rows: kdb merge STORE --salvage -o NEW.kdb");
    }
    return report.findings.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command verify_command = {
    .name = "verify",
    .summary = "Check every row of every store, and the databases themselves",
    .usage = "SOURCE [--json]",
    .details =
        "Finds the rows that would make MIOpen throw, code objects that are cut off, foreign\n"
        "or for another arch, unusable files, and database damage. Rows that others hide are\n"
        "checked too. The exit status is 1 if there is a fault.\n",
    .example = "  kdb verify ~/.cache/miopen:/opt/rocm/share/miopen/db\n",
    .options = {{.name = "json", .help = "print JSON"}},
    .min_operands = 1,
    .max_operands = 1,
    .function = verify_main,
};
