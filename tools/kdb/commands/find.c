/* kdb find: from a symbol, some args or a MIOpen log to the files. */
#include "kdb/find/find.h"

#include "base/log.h"
#include "base/nearest.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "kdb/cli/command.h"
#include "object/metadata.h"

struct search {
    const char *source;
    struct files files;
    struct logged_keys log;
    struct vector found; /* `struct tree_file`, in order of path */

    /* While symbols are looked for. */
    struct symbol symbol;
    struct vector with_symbol;
    struct nearest nearest;
    char *nearest_name;
    size_t unreadable;
    struct error why_unreadable; /* the first one is */
    struct progress progress;
};

/* What one file holds. */
struct contents {
    struct metadata metadata;
    struct error why; /* it is unreadable, if it has a text */
};

static void search_free(struct search *search)
{
    free(search->nearest_name);
    vector_free(&search->with_symbol);
    vector_free(&search->found);
    logged_keys_free(&search->log);
    files_close(&search->files);
}

static bool select_by_key(struct search *search, const char *part, struct error *err)
{
    for (size_t i = 0; i < search->files.list.count; i++) {
        struct tree_file *file = search->files.list.items[i];
        if (search->log.keys.count) {
            struct logged_key *key = logged_keys_find(&search->log, file->name, file->args);
            if (!key)
                continue;
            key->found = true;
        }
        bool wanted = !part || (file->args.size &&
                                memmem(file->args.data, file->args.size, part, strlen(part)));
        if (wanted && !vector_add(&search->found, file, err))
            return false;
    }
    return true;
}

static bool read_contents(void *context, struct parallel_item *item, struct error *err)
{
    const struct search *search = context;
    const struct tree_file *file = search->found.items[item->index];
    struct contents *contents = item->result;
    AUTO_LOADED struct loaded loaded = {0};
    struct error why;
    if (!files_load(&search->files, file, &loaded, &why)) {
        contents->why = why;
    } else if (!metadata_read(loaded.bytes, file->arch, &contents->metadata, &why)) {
        error_prefix(&why, "%s: %s", row_store_path(file->row), file->path);
        contents->why = why;
    }
    return contents->why.code != ENOMEM || fail_memory(err);
}

static void release_contents(void *result)
{
    metadata_free(&((struct contents *)result)->metadata);
}

static bool offer_name(struct search *search, const char *name, struct error *err)
{
    nearest_offer(&search->nearest, name);
    if (search->nearest.name != name)
        return true;
    free(search->nearest_name);
    search->nearest.name = search->nearest_name = allocated(strdup(name), err);
    return search->nearest_name != NULL;
}

static bool match_contents(void *context, struct parallel_item *item, struct error *err)
{
    struct search *search = context;
    const struct contents *contents = item->result;
    progress_advance(&search->progress, 1);
    if (error_has_reason(&contents->why) && search->unreadable++ == 0)
        search->why_unreadable = contents->why;
    for (size_t i = 0; i < contents->metadata.entry_points.count; i++) {
        const struct entry_point *point = contents->metadata.entry_points.items[i];
        if (symbol_matches(&search->symbol, span_of(point->name)))
            return vector_add(&search->with_symbol, search->found.items[item->index], err);
        if (!search->with_symbol.count && !offer_name(search, point->name, err))
            return false;
    }
    return true;
}

static bool narrow_by_symbol(struct search *search, const char *text, struct error *err)
{
    search->symbol = symbol_parse(span_of(text));
    search->nearest = nearest_begin(search->symbol.function);
    struct parallel_job job = {.count = search->found.count,
                               .result_size = sizeof(struct contents),
                               .context = search,
                               .work = read_contents,
                               .collect = match_contents,
                               .release = release_contents};
    progress_begin(&search->progress, "reading symbols", job.count);
    bool searched = parallel_map(&job, err);
    progress_end(&search->progress);
    if (search->unreadable)
        log_warning("could not search %zu of the kernels, such as %s", search->unreadable,
                    error_message(&search->why_unreadable).text);
    vector_free(&search->found);
    search->found = search->with_symbol;
    search->with_symbol = (struct vector){0};
    return searched;
}

static int find_main(const struct call *call, struct error *err)
{
    const char *symbol = call_option(call, "symbol"), *args = call_option(call, "args");
    const char *log = call_option(call, "log");
    if (!symbol && !args && !log) {
        error_set(err, EINVAL, NULL, "say what to look for, with --symbol, --args or --log");
        return EXIT_WRONG_CALL;
    }
    AUTO(search_free) struct search search = {.source = call->operands[0]};
    if ((log && !logged_keys_read(&search.log, log, err)) ||
        !live_files_open(&search.files, search.source, err) || !select_by_key(&search, args, err) ||
        (symbol && !narrow_by_symbol(&search, symbol, err)) ||
        !(call_option(call, "json") ? found_print_json : found_print_text)(&search.found,
                                                                           &search.log, err))
        return EXIT_FAILURE;
    if (search.found.count)
        return EXIT_SUCCESS;
    error_set(err, ENOENT, search.source, "no kernel matches");
    nearest_suggest(&search.nearest, "", err);
    return EXIT_FAILURE;
}

const struct command find_command = {
    .name = "find",
    .summary = "Find kernels by a profiler's symbol, by compiler options, or from a MIOpen log",
    .usage = "SOURCE [--symbol NAME] [--args TEXT] [--log FILE] [--json]",
    .details =
        "Prints the path of each kernel that meets all of the conditions. Where several were\n"
        "built from one source file, the options that they do not share follow the path.\n"
        "The exit status is 1 if there is none.\n",
    .example = "  kdb find auto --symbol naive_conv_fwd_nchw_float.kd\n"
               "  MIOPEN_LOG_LEVEL=6 ./job 2>&1 | kdb find auto --log -\n",
    .options =
        {
            {.name = "symbol", .value = "NAME", .help = "an entry point, as a profiler prints it"},
            {.name = "args", .value = "TEXT", .help = "a part of the compiler options"},
            {.name = "log", .value = "FILE", .help = "a log of level 6; - is standard input"},
            {.name = "json", .help = "print JSON, with each key"},
        },
    .min_operands = 1,
    .max_operands = 1,
    .function = find_main,
};
