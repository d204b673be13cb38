#include "kdb/find/search.h"

#include "base/log.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "kdb/find/symbol.h"
#include "object/metadata.h"

struct symbol_scan {
    struct search *search;
    struct symbol symbol;
    struct vector matches;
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

void search_free(struct search *search)
{
    free(search->nearest_name);
    vector_free(&search->found);
    logged_keys_free(&search->log);
    files_close(&search->files);
}

static bool select_by_key(struct search *search, struct error *err)
{
    const char *part = search->args;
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
    const struct search *search = ((const struct symbol_scan *)context)->search;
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
    struct symbol_scan *scan = context;
    const struct contents *contents = item->result;
    progress_advance(&scan->progress, 1);
    if (contents->unreadable && scan->unreadable++ == 0)
        scan->first_error = contents->why;
    for (size_t i = 0; i < contents->metadata.entry_points.count; i++) {
        const struct entry_point *point = contents->metadata.entry_points.items[i];
        if (symbol_matches(&scan->symbol, span_of(point->name)))
            return vector_add(&scan->matches, scan->search->found.items[item->index], err);
        if (!scan->matches.count && !offer_name(scan->search, point->name, err))
            return false;
    }
    return true;
}

static bool narrow_by_symbol(struct search *search, struct error *err)
{
    struct symbol_scan scan = {search, .symbol = symbol_parse(span_of(search->symbol))};
    search->nearest = nearest_begin(scan.symbol.function);
    struct parallel_job job = {.count = search->found.count,
                               .result_size = sizeof(struct contents),
                               .context = &scan,
                               .work = read_contents,
                               .collect = match_contents,
                               .release = release_contents};
    progress_begin(&scan.progress, "reading symbols", job.count);
    bool searched = parallel_map(&job, err);
    progress_end(&scan.progress);
    if (scan.unreadable)
        log_warning("could not search %zu of the kernels, such as %s", scan.unreadable,
                    error_message(&scan.first_error).text);
    vector_free(&search->found);
    search->found = scan.matches;
    return searched;
}

bool search_run(struct search *search, const char *source, struct error *err)
{
    return (!search->log_path || logged_keys_read(&search->log, search->log_path, err)) &&
           files_open_loadable(&search->files, source, err) && select_by_key(search, err) &&
           (!search->symbol || narrow_by_symbol(search, err));
}
