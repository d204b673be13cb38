/* kdb cache: lists this user's caches, or those in a directory. */
#include "base/log.h"
#include "kdb/cache/contents.h"
#include "kdb/cache/find.h"
#include "kdb/cache/words.h"
#include "kdb/cli/command.h"
#include "kdb/cli/grid.h"
#include "kdb/cli/json.h"

static const struct column columns[] = {{"MIOPEN", false},   {"KEPT BY", false}, {"GPUS", false},
                                        {"KERNELS", true},   {"RECORDS", true},  {"SIZE", true},
                                        {"LAST USE", false}, {"LIBRARY", false}};

static void add_row(struct grid *grid, const struct kernel_cache *cache,
                    const struct contents *contents)
{
    AUTO_BUFFER struct buffer name = {0}, gpus = {0};
    words_for_cache(cache, &name);
    for (size_t i = 0; i < contents->gpus.count; i++)
        buffer_printf(&gpus, "%s%s", i ? "," : "", (const char *)contents->gpus.items[i]);
    grid_text(grid, COLOUR_BOLD, buffer_span(&name));
    grid_text(grid, COLOUR_NONE, span_of(cache_kind_name(cache->kind)));
    grid_text(grid, COLOUR_NONE, gpus.size ? buffer_span(&gpus) : span_of("-"));
    grid_number(grid, COLOUR_NONE, contents->kernels);
    grid_number(grid, COLOUR_NONE, contents->records);
    grid_text(grid, COLOUR_NONE, span_of(words_for_size(cache->size).text));
    grid_text(grid, COLOUR_NONE,
              span_of(cache->running ? "running" : words_for_time(cache->last_use).text));
    grid_text(grid, COLOUR_NONE, span_of(cache->library ? cache->library : "-"));
}

static json_t *to_json(const struct kernel_cache *cache, const struct contents *contents)
{
    static const char *const kinds[] = {
        [CACHE_RUN] = "run", [CACHE_OWN] = "miopen", [CACHE_SHARED] = "shared"};
    json_t *object = json_object(), *gpus = json_array();
    for (size_t i = 0; i < contents->gpus.count; i++)
        json_push(&gpus, json_text(span_of(contents->gpus.items[i])));
    json_put_string(&object, "directory", cache->path);
    json_put_string(&object, "kind", kinds[cache->kind]);
    json_put_string(&object, "version", cache->version);
    json_put_string(&object, "tag", cache->tag);
    json_put_string(&object, "library", cache->library);
    json_put(&object, "gpus", gpus);
    json_put_number(&object, "kernels", contents->kernels);
    json_put_number(&object, "records", contents->records);
    json_put_number(&object, "size", cache->size);
    json_put(&object, "last_use", json_integer(cache->last_use));
    json_put(&object, "running", json_boolean(cache->running));
    return object;
}

static bool list(const char *directory, bool as_json, struct error *err)
{
    AUTO(caches_free) struct caches caches = {0};
    AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
    struct json_stream stream = {0};
    if (!caches_find(&caches, directory, err))
        return false;
    for (size_t i = 0; i < caches.list.count; i++) {
        const struct kernel_cache *cache = caches.list.items[i];
        AUTO(contents_free) struct contents contents = {0};
        if (!contents_count(&contents, cache, &caches.model, err) ||
            (as_json && !json_stream_add(&stream, to_json(cache, &contents), err)))
            return false;
        add_row(&grid, cache, &contents);
    }
    if (!as_json && !caches.list.count)
        log_info("%s%s", directory ? directory : "you have no cache yet",
                 directory ? ": no cache there" : "");
    return as_json ? json_stream_end(&stream, err) : grid_print(&grid, err);
}

static int run_cache(const struct call *call, struct error *err)
{
    return list(call->operands[0], call_option(call, "json"), err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command cache_command = {
    .name = "cache",
    .summary = "List your caches, or those of a shared directory",
    .usage = "[DIR] [OPTIONS]",
    .details = "Without DIR, those of 'kdb run' and MIOpen's own. DIR is what --shared or\n"
               "--userdb was given, or any cache of MIOpen's. 'kdb prune' trims them.\n",
    .example = "  kdb cache\n"
               "  kdb cache /shared/kernels --json\n",
    .options = {{"json", NULL, "print JSON, with each cache's directory", 0}},
    .max_operands = 1,
    .function = run_cache,
};
