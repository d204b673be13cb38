#include "kdb/verify/source.h"

#include "base/path.h"
#include "kdb/verify/overrides.h"
#include "kdb/verify/store.h"
#include "source/folder.h"
#include "source/suggest.h"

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
        const char *cause = reached ? "not a regular file" : "a link that leads nowhere";
        report_add(report, (struct finding){EFFECT_UNUSABLE, path, .cause = cause});
        report->stores++;
    }
    return true;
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
    vector_sort(&paths, vector_text_order);
    for (size_t i = 0; i < paths.count; i++)
        if ((i == 0 || strcmp(paths.items[i - 1], paths.items[i]) != 0) &&
            !verify_names(paths.items[i], report, err))
            return false;
    return true;
}

bool verify_source(const char *text, struct report *report, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    AUTO(cleanup_source)
    struct source *source = suggest_source(&spec, text, err) ? source_open(&spec, NULL, err) : NULL;
    if (!source)
        return false;
    const struct vector *files = source_files(source);
    bool has_overrides = false;
    for (size_t i = 0; i < files->count; i++) {
        const struct source_file *file = files->items[i];
        has_overrides |= files->count > 1 && folder_is_user_database(file->path);
        if (!verify_store(file, report, err))
            return false;
    }
    return verify_directories(source, report, err) &&
           (!has_overrides || verify_overrides(&spec, report, err)) &&
           (report->stores > 0 ||
            fail_at(err, ENOENT, text,
                    "no store found" REMEDY "give a .kdb file, or a directory that has some"));
}
