/* kdb extract: the tree as ordinary files, with the attributes and times that a mount shows. */
#include "base/clock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/progress.h"
#include "catalog/attribute.h"
#include "kdb/cli/command.h"
#include "kdb/cli/files.h"
#include "export/plain.h"

#include <fcntl.h>
#include <sys/xattr.h>

struct extraction {
    const struct files *files;
    const char *directory;
    int top;
    struct vector chosen; /* `struct tree_file` */
    struct vector stores; /* the `struct stat` of each that has a row in the tree */
    struct progress progress;
    size_t skipped;
    size_t bare;    /* files that lack an attribute */
    int bare_cause; /* an errno value */
};

struct copy {
    struct loaded loaded;
    struct buffer values[ATTRIBUTES];
    bool exists[ATTRIBUTES];
    char *problem; /* why it cannot be read, or NULL */
};

static void extraction_free(struct extraction *extraction)
{
    cleanup_close(&extraction->top);
    vector_free(&extraction->chosen);
    vector_free_items(&extraction->stores);
}

static void copy_free(void *result)
{
    struct copy *copy = result;
    loaded_release(&copy->loaded);
    for (size_t i = 0; i < ATTRIBUTES; i++)
        buffer_free(&copy->values[i]);
    free(copy->problem);
}

static bool read_copy(const struct files *files, const struct tree_file *file, struct copy *copy,
                      struct error *err)
{
    const struct attributed subject = {file->row, file->name, file->args, row_state(file->row)};
    if (!files_load(files, file, &copy->loaded, err) ||
        !row_measure(files->catalog, file->row, err))
        return false;
    for (enum attribute i = 0; i < ATTRIBUTES; i++) {
        copy->exists[i] = attribute_exists(files->catalog, &subject, i);
        if (copy->exists[i] &&
            !(attribute_get(files->catalog, &subject, i, &copy->values[i], err) &&
              buffer_ok(&copy->values[i], err)))
            return false;
    }
    return true;
}

static bool prepare(void *context, struct parallel_item *item, struct error *err)
{
    const struct extraction *extraction = context;
    const struct tree_file *file = extraction->chosen.items[item->index];
    struct copy *copy = item->result;
    bool sound = read_copy(extraction->files, file, copy, err);
    item->weight = copy->loaded.bytes.size;
    return sound ||
           (err->code != ENOMEM &&
            (copy->problem = allocated(
                 strdup(error_has_reason(err) ? error_message(err).text : file->path), err)));
}

static bool is_store(const struct extraction *extraction, const struct stat *status)
{
    for (size_t i = 0; i < extraction->stores.count; i++) {
        const struct stat *store = extraction->stores.items[i];
        if (store->st_dev == status->st_dev && store->st_ino == status->st_ino)
            return true;
    }
    return false;
}

/* Many filesystems keep no attributes, or only short ones. The bytes are still worth having. */
static void set_attributes(struct extraction *extraction, int fd, const struct copy *copy)
{
    bool whole = true;
    for (enum attribute i = 0; i < ATTRIBUTES; i++) {
        struct span value = buffer_span(&copy->values[i]);
        if (copy->exists[i] && fsetxattr(fd, attribute_name(i), value.data, value.size, 0) != 0) {
            whole = false;
            extraction->bare_cause = errno;
        }
    }
    extraction->bare += !whole;
}

static bool write_copy(struct extraction *extraction, const struct tree_file *file,
                       const struct copy *copy, struct error *err)
{
    AUTO_PLACEMENT(placement);
    struct stat status;
    if (!place_begin(&placement, extraction->top, file->path, err))
        return false;
    if (fstatat(placement.directory, placement.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        is_store(extraction, &status))
        return fail(err, EEXIST, "it is a store in SOURCE" REMEDY "extract into another directory");
    for (struct span rest = copy->loaded.bytes; rest.size;) {
        ssize_t written = write(placement.fd, rest.data, rest.size);
        if (written < 0)
            return fail_errno(err, "cannot write it");
        rest = span_skip(rest, (size_t)written);
    }
    set_attributes(extraction, placement.fd, copy);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     clock_to_timespec(file->row->entry->meta.mtime)};
    futimens(placement.fd, times);
    return place_finish(&placement, err);
}

static bool collect(void *context, struct parallel_item *item, struct error *err)
{
    struct extraction *extraction = context;
    const struct tree_file *file = extraction->chosen.items[item->index];
    const struct copy *copy = item->result;
    progress_advance(&extraction->progress, 1);
    if (!copy->problem && write_copy(extraction, file, copy, err))
        return true;
    if (!copy->problem) {
        error_prefix(err, "%s/%s", extraction->directory, file->path);
        /* Only a fault of this one name lets the rest go on. */
        if (err->code != EINVAL && err->code != ENAMETOOLONG && err->code != EILSEQ)
            return false;
    }
    progress_erase(&extraction->progress);
    log_warning("%s", copy->problem ? copy->problem : error_message(err).text);
    extraction->skipped++;
    return true;
}

static bool note_stores(struct extraction *extraction, struct error *err)
{
    const struct vector *list = &extraction->files->list;
    AUTO(vector_free) struct vector layers = {0};
    for (size_t i = 0; i < list->count; i++) {
        for (struct row *row = ((struct tree_file *)list->items[i])->row; row; row = row->next) {
            size_t known = 0;
            while (known < layers.count && layers.items[known] != row->layer)
                known++;
            if (known < layers.count)
                continue;
            struct stat *status = calloc(1, sizeof *status);
            if (!vector_adopt(&extraction->stores, status, err) ||
                !vector_add(&layers, row->layer, err))
                return false;
            (void)stat(row_store_path(row), status);
        }
    }
    return true;
}

static bool extract_all(struct extraction *extraction, struct error *err)
{
    const char *directory = extraction->directory;
    if (!note_stores(extraction, err) ||
        (access(directory, F_OK) != 0 && !path_make_directories(directory, err)))
        return false;
    extraction->top = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (extraction->top < 0)
        return fail_errno(err, "%s", directory);
    const struct parallel_job job = {
        extraction->chosen.count, sizeof(struct copy), extraction, prepare, collect, copy_free};
    progress_begin(&extraction->progress, "extracting", job.count);
    bool done = parallel_map(&job, err);
    progress_end(&extraction->progress);
    if (extraction->bare)
        log_warning("%s: its filesystem refused user.kdb.* attributes on %zu of the files (%s); "
                    "'kdb ls --json' gives their keys",
                    directory, extraction->bare, strerror(extraction->bare_cause));
    return done &&
           (!extraction->skipped || fail_at(err, EIO, directory, "%zu of %zu files were left out",
                                            extraction->skipped, job.count));
}

static int extract(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO(extraction_free)
    struct extraction extraction = {.files = &files, .directory = call->operands[1], .top = -1};
    if (!extraction.directory[0]) {
        error_set(err, EINVAL, NULL, "DIR is empty");
        return EXIT_WRONG_CALL;
    }
    return files_open(&files, call->operands[0], err) &&
                   files_select(&files, call->operands[2], &extraction.chosen, err) &&
                   extract_all(&extraction, err)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

const struct command extract_command = {
    .name = "extract",
    .summary = "Copy the tree into a directory, with each file's key in its attributes",
    .usage = "SOURCE DIR [GLOB]",
    .details = "DIR is made if absent. Files of the same name are replaced, and links below DIR\n"
               "are never followed. A damaged kernel is reported and left out. GLOB is as for\n"
               "'kdb ls'.\n",
    .example = "  kdb extract gfx942.kdb kernels && getfattr -dR kernels\n",
    .min_operands = 2,
    .max_operands = 3,
    .function = extract,
};
