#include "kdb/cli/files.h"

#include "base/log.h"
#include "base/nearest.h"
#include "base/text.h"
#include "kdb/cli/json.h"
#include "source/suggest.h"
#include "store/formats/miopen_check.h"

#include <fnmatch.h>
#include <limits.h>

#define MATCHES_SHOWN 3

/* A copy with a NUL after it, or NULL. */
static const char *copy_text(struct files *files, const struct buffer *text, struct error *err)
{
    char *copy = buffer_ok(text, err) ? arena_take(&files->arena, text->size + 1, err) : NULL;
    return copy ? memcpy(copy, buffer_span(text).data, text->size + 1) : NULL;
}

static bool add_file(struct files *files, struct kernel *kernel, struct error *err)
{
    AUTO_BUFFER struct buffer path = {0}, name = {0};
    struct store_key key;
    struct tree_file *file = arena_take(&files->arena, sizeof *file, err);
    if (!file || !kernel_key(files->catalog, kernel, &key, &name, err))
        return false;
    kernel_path(kernel, &path);
    *file =
        (struct tree_file){copy_text(files, &path, err), key.arch.data, kernel, key.name, key.args};
    /* Neighbours mostly have the same name, and share one copy. */
    const struct tree_file *last =
        files->list.count ? files->list.items[files->list.count - 1] : NULL;
    if (name.size && last && span_equal(last->name, key.name))
        file->name = last->name;
    else if (name.data && !(file->name.data = copy_text(files, &name, err)))
        return false;
    return file->path && vector_add(&files->list, file, err);
}

int tree_file_order(const void *left, const void *right)
{
    const struct tree_file *a = left, *b = right;
    return strcmp(a->path, b->path);
}

bool files_open_config(struct files *files, struct catalog_config config, enum query_scope scope,
                       struct error *err)
{
    files->catalog = catalog_open(&config, err);
    if (!files->catalog || !query_kernels(files->catalog, scope, NULL, &files->kernels, err))
        return false;
    for (size_t i = 0; i < files->kernels.list.count; i++)
        if (!add_file(files, files->kernels.list.items[i], err))
            return false;
    vector_sort(&files->list, tree_file_order);
    return true;
}

bool files_open_spec(struct files *files, const struct source_spec *spec, const char *label,
                     enum query_scope scope, struct error *err)
{
    files->source = label;
    return files_open_config(files, (struct catalog_config){.spec = spec, .read_only = true}, scope,
                             err);
}

bool files_open_frozen(struct files *files, const struct source_spec *spec, enum query_scope scope,
                       struct error *err)
{
    files->source = "";
    return files_open_config(
        files, (struct catalog_config){.spec = spec, .read_only = true, .frozen = true}, scope,
        err);
}

static bool open_scope(struct files *files, const char *source, enum query_scope scope,
                       struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    if (!suggest_source(&spec, source, err) || !files_open_spec(files, &spec, source, scope, err))
        return false;
    for (size_t i = 0; !files->list.count && i < spec.count; i++)
        if (spec.parts[i].kind == SOURCE_PATH && journal_is_missing(spec.parts[i].path))
            log_warning("%s " WAL_MISSING, spec.parts[i].path);
    return true;
}

bool files_open(struct files *files, const char *source, struct error *err)
{
    return open_scope(files, source, QUERY_FILES, err);
}

bool files_open_loadable(struct files *files, const char *source, struct error *err)
{
    return open_scope(files, source, QUERY_LOADABLE, err);
}

void files_close(struct files *files)
{
    kernels_free(&files->kernels);
    vector_free(&files->list);
    arena_free(&files->arena);
    catalog_close(STEAL(files->catalog));
}

/* What follows the first slash, or NULL. */
static const char *next_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

/*
 * Whether a shell pattern, in which "*" also matches "/", matches whole parts of the file's path:
 * "gfx942", "naive_conv*" and "Conv*Naive*" all pick out something.
 */
static bool matches(const struct tree_file *file, const char *glob)
{
    struct span plain = span_of(glob);
    for (const char *rest = file->path; rest; rest = next_part(rest)) {
        /* A name that has "[" or "\" in it stands for itself too, and so does "directory/". */
        if (strncmp(rest, glob, plain.size) == 0 &&
            (!rest[plain.size] || rest[plain.size] == '/' || span_ends(plain, "/")))
            return true;
        if (fnmatch(glob, rest, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* Suggests the nearest path or part of one. */
static bool fail_missing(const struct files *files, const char *typed, struct error *err)
{
    error_set(err, ENOENT, files->source, "no file matches '%.*s'", SPAN_BRIEF(span_of(typed)));
    for (const char *tail = typed; tail; tail = next_part(tail)) {
        struct nearest nearest = nearest_begin(span_of(tail));
        const char *best = NULL;
        for (size_t i = 0; i < files->list.count; i++) {
            const struct tree_file *file = files->list.items[i];
            size_t limit = nearest.limit;
            for (const char *rest = file->path; rest; rest = next_part(rest)) {
                /* Lengths that far apart cannot be near, and are much cheaper to compare. */
                size_t size = strlen(rest);
                if (size + limit > nearest.typed.size && nearest.typed.size + limit > size)
                    nearest_offer(&nearest, rest);
            }
            best = nearest.limit < limit ? file->path : best;
        }
        nearest.name = best;
        if (best)
            return nearest_suggest(&nearest, "", err);
    }
    error_remedy(err, "'kdb ls' lists the paths");
    return false;
}

static bool is_printed_as(const struct tree_file *file, const char *typed)
{
    char printed[PATH_MAX];
    text_printable(printed, sizeof printed, span_of(file->path));
    json_t *in_json = json_text(span_of(file->path));
    bool same =
        strcmp(printed, typed) == 0 || (in_json && strcmp(json_string_value(in_json), typed) == 0);
    json_decref(in_json);
    return same;
}

/* People pass back what was printed: \xNN from a listing, and U+FFFD from JSON. */
static const struct tree_file *find_path(const struct files *files, const char *typed)
{
    const struct tree_file *as_printed = NULL;
    bool escaped = strstr(typed, "\\x") || strstr(typed, TEXT_REPLACEMENT);
    size_t count = 0;
    for (size_t i = 0; i < files->list.count; i++) {
        const struct tree_file *file = files->list.items[i];
        if (strcmp(file->path, typed) == 0)
            return file;
        if (escaped && is_printed_as(file, typed) && count++ == 0)
            as_printed = file;
    }
    return count == 1 ? as_printed : NULL;
}

const struct tree_file *files_find(const struct files *files, const char *typed, struct error *err)
{
    for (const char *tail = typed; tail; tail = next_part(tail)) {
        const struct tree_file *file = find_path(files, tail);
        if (file)
            return file;
    }
    const struct tree_file *found[MATCHES_SHOWN];
    size_t count = 0;
    for (size_t i = 0; i < files->list.count; i++) {
        if (matches(files->list.items[i], typed) && count++ < MATCHES_SHOWN)
            found[count - 1] = files->list.items[i];
    }
    if (count == 1)
        return found[0];
    if (count == 0) {
        fail_missing(files, typed, err);
        return NULL;
    }
    error_set(err, EINVAL, files->source, "'%.*s' matches %zu files", SPAN_BRIEF(span_of(typed)),
              count);
    error_remedy(err, "name one, such as %s, %s%s%s", found[0]->path, found[1]->path,
                 count > 2 ? ", " : "", count > 2 ? found[2]->path : "");
    return NULL;
}

bool files_select(const struct files *files, const char *glob, struct vector *chosen,
                  struct error *err)
{
    for (size_t i = 0; i < files->list.count; i++) {
        struct tree_file *file = files->list.items[i];
        if ((!glob || matches(file, glob)) && !vector_add(chosen, file, err))
            return false;
    }
    if (!glob || chosen->count)
        return true;
    const struct tree_file *file = files_find(files, glob, err);
    return file && vector_add(chosen, (void *)file, err);
}
