#include "source/own_cache.h"

#include "base/log.h"
#include "base/path.h"
#include "base/resolve.h"
#include "miopen/places.h"

#define USUAL_TOP "/.cache/miopen"

void own_cache_free(struct own_cache *cache)
{
    free(cache->directory);
    free(cache->version);
    free(cache->loose);
    free(cache->run);
}

/* Either may be missing. */
static bool is_same_place(const char *a, const char *b)
{
    struct error ignored;
    struct stat status;
    AUTO_FREE char *first = resolve_path(a, FOR_READING, &status, &ignored);
    AUTO_FREE char *second = resolve_path(b, FOR_READING, &status, &ignored);
    return first && second && strcmp(first, second) == 0;
}

static bool is_top_of_home(const char *path, const char *home)
{
    AUTO_FREE char *top = home && home[0] == '/' ? path_join(home, &USUAL_TOP[1]) : NULL;
    return top && is_same_place(path, top);
}

/* In anyone's home: mount(8) drops HOME, and root mounts for others. */
static bool is_usual_top(const char *path)
{
    return span_ends(span_of(path), USUAL_TOP) || is_top_of_home(path, places_variable("HOME"));
}

static bool may_be_top(const char *path)
{
    const char *custom = places_variable("MIOPEN_CUSTOM_CACHE_DIR");
    AUTO_FREE char *absolute = custom ? path_absolute(custom) : NULL;
    return is_usual_top(path) ||
           (absolute && (strchr(custom, '~') || is_same_place(path, absolute)));
}

bool own_cache_may_be(const char *path)
{
    AUTO_FREE char *parent = path_directory(path);
    return may_be_top(path) || (parent && may_be_top(parent));
}

static bool copy_if_set(const char *text, char **copy, struct error *err)
{
    return !text || allocated(*copy = strdup(text), err);
}

static bool is_version_directory(const char *path, const struct model *model)
{
    return model->version && strcmp(path_base(path), model->version) == 0;
}

static bool place(const char *path, const struct model *model, struct own_cache *cache,
                  struct error *err)
{
    AUTO_FREE char *top = is_version_directory(model->cache, model) ? path_directory(model->cache)
                                                                    : strdup(model->cache);
    if (!allocated(top, err))
        return false;
    bool is_cache = is_same_place(path, model->cache);
    bool in_use = is_cache || is_same_place(path, top);
    if (!in_use && !is_usual_top(path))
        return true;
    cache->exact = in_use ? model->cache_is_exact : model->version != NULL;
    cache->directory = !is_cache && model->version ? path_join(path, model->version) : strdup(path);
    AUTO_FREE char *above = cache->directory ? path_directory(cache->directory) : NULL;
    bool is_ours = in_use || is_top_of_home(path, model->home);
    cache->unused = is_ours && !in_use;
    /* Beside a custom directory's version lie the databases of older MIOpens, so those stay out. */
    return allocated(above, err) && copy_if_set(model->version, &cache->version, err) &&
           copy_if_set(model->version && is_usual_top(above) ? above : NULL, &cache->loose, err) &&
           copy_if_set(is_ours ? model->run_userdb : NULL, &cache->run, err);
}

static char *any_database_in(const char *directory)
{
    return directory ? places_match(span_of(directory), "/gfx*.ukdb") : NULL;
}

static void warn_of_loose_file(const struct own_cache *cache)
{
    AUTO_FREE char *above = path_directory(cache->directory);
    AUTO_FREE char *loose = any_database_in(above);
    if (loose && cache->loose)
        log_layout_warning("%s: MIOpen does not read it, but looks in %s; its kernels are shown, "
                           "and each counts once it is written again or the file is moved there",
                           loose, cache->directory);
    else if (loose)
        log_layout_warning("%s: left out, since MIOpen looks in %s; to get at its kernels, name "
                           "the file in SOURCE",
                           loose, cache->directory);
}

static void tell_writer(const char *path, const struct model *model, const struct own_cache *cache)
{
    if (!cache->exact && model->version)
        log_layout_warning("%s: MIOpen may look there or in %s below; writes go to the second once "
                           "it exists, or with %s%s/%s",
                           path, model->version, error_wording("userdb=", "the userdb "), path,
                           model->version);
    else if (!cache->exact)
        log_layout_warning("%s: found no MIOpen library that tells its version, so writes may go "
                           "where it does not look; set ROCM_PATH, or give the directory of its "
                           "own .ukdb files, as in %s%s/VERSION",
                           path, error_wording("userdb=", ""), path);
    else if (strcmp(path, cache->directory) != 0)
        log_layout_info("%s: using %s, the version of %s", path, model->version,
                        model->library ? model->library : "the installed MIOpen");
    if (cache->unused)
        log_layout_warning("%s: in this environment MIOpen does not look there, but in %s; give "
                           "that as %s",
                           path, model->cache, error_wording("userdb=", "the userdb"));
}

bool own_cache_find(const char *path, const struct model *model, bool writer,
                    struct own_cache *cache, struct error *err)
{
    if (!model && !own_cache_may_be(path))
        return true;
    AUTO(model_free) struct model asked = {0};
    if (!model && !model_ask(&(struct model_query){0}, &asked, err))
        return false;
    model = model ? model : &asked;
    if (!place(path, model, cache, err))
        return false;
    if (cache->directory && writer)
        tell_writer(path, model, cache);
    if (cache->directory && is_version_directory(cache->directory, model))
        warn_of_loose_file(cache);
    return true;
}

bool own_cache_narrow(const struct source_spec *spec, struct source_spec *narrowed,
                      struct error *err)
{
    for (const struct source_part *part = spec->parts; part < spec->parts + spec->count; part++) {
        AUTO_FREE char *path = part->kind == SOURCE_PATH ? path_absolute(part->path) : NULL;
        AUTO(model_free) struct model model = {0};
        AUTO(own_cache_free) struct own_cache cache = {0};
        if (path && may_be_top(path) &&
            !(model_ask(&(struct model_query){0}, &model, err) && place(path, &model, &cache, err)))
            return false;
        AUTO_FREE char *database = any_database_in(cache.directory);
        if (!source_spec_add(narrowed, part->kind, database ? cache.directory : part->path, err))
            return false;
    }
    return true;
}
