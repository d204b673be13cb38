#include "kdb/cli/record_source.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/model.h"
#include "share/records.h"
#include "source/folder.h"
#include "source/suggest.h"
#include "tuning/bundle.h"

#include <fcntl.h>

#define WARNINGS_MAX 10

struct found_file {
    bool named, is_bundle;
    char *directory; /* behind `path` */
    char path[];
};

static bool add_file(struct vector *found, const char *path, bool named, bool is_bundle,
                     struct error *err)
{
    AUTO_FREE char *parent = allocated(path_directory(path), err);
    if (!parent)
        return false;
    AUTO_FREE char *real = realpath(parent, NULL);
    const char *directory = real ? real : parent;
    size_t size = strlen(path) + 1;
    struct found_file *file = malloc(sizeof *file + size + strlen(directory) + 1);
    if (!vector_adopt(found, file, err))
        return false;
    *file = (struct found_file){named, is_bundle, file->path + size};
    memcpy(file->path, path, size);
    memcpy(file->directory, directory, strlen(directory) + 1);
    return true;
}

/* What cannot be listed has none: whoever looks for its kernels says why. */
static bool add_directory(struct vector *found, const char *path, bool with_system,
                          struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = safe_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    if (fd < 0 || !dirlist_read(fd, path, "[!.]*db*", &names, err))
        return fd < 0 || err->code != ENOMEM;
    for (size_t i = 0; i < names.count; i++) {
        struct tuning_name name;
        bool is_bundle = path_has_extension(names.items[i], BUNDLE_EXTENSION);
        if (!is_bundle && !(tuning_name_parse(names.items[i], &name) && (name.user || with_system)))
            continue;
        AUTO_FREE char *file = allocated(path_join(path, names.items[i]), err);
        if (!file || !add_file(found, file, false, is_bundle, err))
            return false;
    }
    return true;
}

static bool add_with_subdirectory(struct vector *found, const char *path, bool with_system,
                                  struct error *err)
{
    AUTO_FREE char *inner = allocated(path_join(path, SHARE_RECORDS_DIRECTORY), err);
    return inner && add_directory(found, path, with_system, err) &&
           add_directory(found, inner, false, err);
}

static bool has_stores(const char *path)
{
    struct error ignored;
    AUTO(folder_free) struct folder folder = {.path = path_absolute(path)};
    return !folder.path || !folder_refresh(&folder, &ignored) || folder.stores.count ||
           folder.versions.count;
}

static bool is_idle(const struct source_part *part)
{
    struct stat status;
    return part->kind == SOURCE_PATH && stat(part->path, &status) == 0 && S_ISDIR(status.st_mode) &&
           !has_stores(part->path);
}

static bool add_auto(struct vector *found, struct error *err)
{
    AUTO(model_free) struct model model = {0};
    return model_ask(&(struct model_query){0}, &model, err) &&
           add_directory(found, model.tuning, false, err) &&
           (!model.run_userdb || add_with_subdirectory(found, model.run_userdb, false, err));
}

/* `*is_done` tells that the part has nothing but records. */
static bool add_part(const struct record_source *source, const struct source_part *part,
                     struct vector *found, bool *is_done, struct error *err)
{
    struct stat status;
    size_t before = found->count;
    *is_done = source->alone;
    if (part->kind == SOURCE_AUTO)
        return !source->alone || add_auto(found, err);
    if (part->kind == SOURCE_LIBS)
        return true;
    if (stat(part->path, &status) != 0)
        return !source->alone || part->kind == SOURCE_PACKS || fail_on_path(err, part->path);
    if (S_ISDIR(status.st_mode)) {
        bool only_records = source->alone || !has_stores(part->path);
        bool added = add_with_subdirectory(found, part->path, only_records, err);
        *is_done |= only_records && found->count > before;
        return added && (!source->alone || access(part->path, R_OK | X_OK) == 0 ||
                         fail_errno_at(err, part->path, "cannot list the directory"));
    }
    /* Under a store's name, a tuning database is a mistake that the store's error explains. */
    bool may_be =
        S_ISREG(status.st_mode) && (source->alone || !folder_is_store(path_base(part->path)));
    bool is_bundle = may_be && (path_has_extension(part->path, BUNDLE_EXTENSION) ||
                                tuning_bundle_probe(part->path));
    *is_done |= is_bundle || (may_be && tuning_probe(part->path));
    return !*is_done || add_file(found, part->path, true, is_bundle, err);
}

static void on_fault(void *context, const struct tuning_fault *fault)
{
    struct record_source *source = context;
    if (source->listener.on_fault)
        source->listener.on_fault(source->listener.context, fault);
    else if (source->faults < WARNINGS_MAX)
        log_warning("%s: %s %zu: %s%s", fault->path, fault->file->parts.sqlite ? "row" : "line",
                    fault->number, fault->cause, fault->is_kept ? "" : "; left out");
    source->faults++;
}

static bool read_bundle(struct tuning_set *into, const char *path, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set set = {0};
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    return (fd >= 0 || fail_errno_at(err, path, "cannot read it")) &&
           tuning_bundle_read(&set, fd, path, err) && tuning_set_merge(into, &set, err);
}

static bool read_file(struct record_source *source, const struct found_file *file,
                      struct tuning_set *machine, struct error *err)
{
    source->files++;
    if (file->is_bundle
            ? read_bundle(&source->set, file->path, err)
            : tuning_read(machine, file->path, (struct tuning_listener){on_fault, source}, err))
        return true;
    /* A compaction has taken it. */
    if (err->code == ENOENT && file->is_bundle && !file->named)
        return fail_at(err, EAGAIN, file->path,
                       "it went while it was being read" REMEDY "try again");
    if (err->code == ENOMEM || source->on_unusable)
        return err->code != ENOMEM && source->on_unusable(source->listener.context, err);
    if (!file->named)
        log_warning("%s", error_message(err).text);
    return !file->named;
}

static int by_place(const void *left, const void *right)
{
    const struct found_file *a = left, *b = right;
    int order = strcmp(a->directory, b->directory);
    return order ? order : strcmp(path_base(a->path), path_base(b->path));
}

static bool read_files(struct record_source *source, struct vector *found, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set machine = {0};
    vector_sort(found, by_place);
    for (size_t i = 0; i < found->count; i++) {
        const struct found_file *file = found->items[i];
        const struct found_file *next = i + 1 < found->count ? found->items[i + 1] : NULL;
        if (next && by_place(file, next) == 0)
            continue;
        if (!read_file(source, file, &machine, err) ||
            (!(next && strcmp(file->directory, next->directory) == 0) &&
             !tuning_set_merge(&source->set, &machine, err)))
            return false;
    }
    if (!source->listener.on_fault && source->faults > WARNINGS_MAX)
        log_warning("%zu more bad line%s, which 'kdb verify' lists", source->faults - WARNINGS_MAX,
                    plural(source->faults - WARNINGS_MAX));
    return true;
}

bool record_source_open(struct record_source *source, const char *text, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec spec = {0}, others = {0};
    AUTO(vector_free_items) struct vector found = {0};
    if (!suggest_source(&spec, text, err))
        return false;
    for (const struct source_part *part = spec.parts; part < spec.parts + spec.count; part++) {
        bool is_done;
        if (!add_part(source, part, &found, &is_done, err) ||
            (!is_done && !source_spec_add(&others, part->kind, part->path, err)))
            return false;
    }
    /* Beside records, a directory with nothing in it is that of an idle node. */
    bool has_kernels = !found.count;
    for (size_t i = 0; i < others.count; i++)
        has_kernels |= !is_idle(&others.parts[i]);
    if (!has_kernels)
        return read_files(source, &found, err);
    if (others.count)
        source->kernels = others.count == spec.count ? strdup(text) : source_spec_print(&others);
    return (!others.count || allocated(source->kernels, err)) && read_files(source, &found, err);
}

void record_source_close(struct record_source *source)
{
    tuning_set_free(&source->set);
    free(STEAL(source->kernels));
}
