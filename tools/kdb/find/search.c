#include "kdb/find/search.h"

#include "base/log.h"
#include "base/nearest.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "kdb/cli/log_match.h"
#include "kdb/cli/options.h"
#include "kdb/cli/symbol.h"
#include "kdb/find/print.h"
#include "object/metadata.h"

struct kernel_search {
    struct files files;
    struct logged_keys log;
    struct vector found; /* `struct tree_file`, in order of path */

    /* While symbols are looked for. */
    struct symbol symbol;
    struct symbol loosened; /* its pattern is empty unless the name may be cut off */
    struct vector matches, loose_matches;
    struct nearest nearest;
    char *nearest_name;
    size_t unreadable;
    struct error first_error; /* of the unreadable ones */
    struct progress progress;
};

/* What one file holds. */
struct contents {
    struct metadata metadata;
    bool unreadable;
    struct error why;
};

static void search_free(struct kernel_search *search)
{
    free(search->nearest_name);
    vector_free(&search->found);
    vector_free(&search->loose_matches);
    logged_keys_free(&search->log);
    files_close(&search->files);
}

static bool select_by_key(struct kernel_search *search, struct conditions conditions,
                          struct error *err)
{
    const char *part = conditions.args;
    AUTO(vector_free) struct vector logged = {0};
    const struct vector *candidates = conditions.log ? &logged : &search->files.list;
    if (conditions.log && !log_match(&search->log, &search->files, &logged, err))
        return false;
    for (size_t i = 0; i < candidates->count; i++) {
        struct tree_file *file = candidates->items[i];
        bool wanted = !part || span_find(file->args, part);
        if (wanted && !vector_add(&search->found, file, err))
            return false;
    }
    return true;
}

static bool read_contents(void *context, struct parallel_item *item, struct error *err)
{
    const struct kernel_search *search = context;
    const struct tree_file *file = search->found.items[item->index];
    struct contents *contents = item->result;
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    struct error *why = &contents->why;
    if (kernel_load(search->files.catalog, file->kernel, &loaded, why)) {
        if (metadata_read(buffer_span(&loaded.object), file->arch, &contents->metadata, why))
            return true;
        error_prefix(why, "%s: %s", kernel_origin(file->kernel).path, file->path);
    }
    contents->unreadable = true;
    return why->code != ENOMEM || fail_memory(err);
}

static void release_contents(void *result)
{
    metadata_free(&((struct contents *)result)->metadata);
}

static bool offer_name(struct kernel_search *search, const char *name, struct error *err)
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
    struct kernel_search *search = context;
    const struct contents *contents = item->result;
    progress_advance(&search->progress, 1);
    if (contents->unreadable && search->unreadable++ == 0)
        search->first_error = contents->why;
    bool is_loose = false;
    for (size_t i = 0; i < contents->metadata.entry_points.count; i++) {
        const struct entry_point *point = contents->metadata.entry_points.items[i];
        if (symbol_matches(&search->symbol, point->name))
            return vector_add(&search->matches, search->found.items[item->index], err);
        if (search->matches.count)
            continue;
        is_loose |= search->loosened.pattern[0] && symbol_matches(&search->loosened, point->name);
        if (!offer_name(search, point->name, err))
            return false;
    }
    return !is_loose || vector_add(&search->loose_matches, search->found.items[item->index], err);
}

static bool narrow_by_symbol(struct kernel_search *search, const char *text, struct error *err)
{
    search->symbol = symbol_parse(span_of(text));
    search->loosened = search->symbol;
    if (!symbol_loosen(&search->loosened))
        search->loosened.pattern[0] = '\0';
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
                    error_message(&search->first_error).text);
    vector_free(&search->found);
    search->found = search->matches;
    if (!search->found.count && search->loose_matches.count) {
        log_info("no entry point has this whole name, so these have one that starts with it");
        search->found = search->loose_matches;
        search->loose_matches = (struct vector){0};
    }
    return searched;
}

bool search_kernels(const char *source, struct conditions conditions, bool as_json,
                    struct error *err)
{
    AUTO(search_free) struct kernel_search search = {0};
    if ((conditions.log && !logged_keys_read(&search.log, conditions.log, err)) ||
        !files_open_loadable(&search.files, source, err) ||
        !select_by_key(&search, conditions, err) ||
        (conditions.symbol && !narrow_by_symbol(&search, conditions.symbol, err)))
        return false;
    if (conditions.log)
        nearest_key_prepare(&search.files.list);
    if (!(as_json ? found_print_json : found_print_text)(&search.found, &search.log,
                                                         &search.files.list, err))
        return false;
    return search.found.count || fail_at(err, ENOENT, source, "no kernel matches") ||
           nearest_suggest(&search.nearest, "", err);
}
