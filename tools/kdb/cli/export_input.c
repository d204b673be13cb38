#include "kdb/cli/export_input.h"

#include "base/log.h"
#include "base/nearest.h"
#include "base/text.h"
#include "kdb/cli/output.h"
#include "source/suggest.h"

static bool check_stores(struct export_input *input, struct error *err)
{
    AUTO_BUFFER struct buffer first = {0};
    struct store_totals totals = query_totals(input->exporter.catalog, &first);
    input->faulty = totals.faulty;
    if (totals.faulty && input->exporter.policy != EXPORT_SALVAGE)
        return fail_at(err, EIO, buffer_span(&first).data,
                       "not all of it can be read, so nothing was written" REMEDY
                       "add --salvage to take what can");
    if (totals.drafts || totals.plain)
        log_info("left out %zu draft%s and %zu plain file%s, which MIOpen does not load",
                 totals.drafts, plural(totals.drafts), totals.plain, plural(totals.plain));
    if (totals.rocfft)
        log_info("left out %zu rocFFT kernel%s, which MIOpen does not load", totals.rocfft,
                 plural(totals.rocfft));
    if (totals.libraries)
        log_info("left out %zu code object%s of other libraries, which MIOpen does not load",
                 totals.libraries, plural(totals.libraries));
    return true;
}

static bool fail_no_arch(const char *source, const char *wanted, const struct vector *archs,
                         struct error *err)
{
    struct nearest nearest = nearest_begin(span_of(wanted));
    AUTO_BUFFER struct buffer others = {0};
    for (size_t i = 0; i < archs->count; i++) {
        const char *name = archs->items[i];
        if (strcmp(name, wanted) == 0)
            continue;
        nearest_offer(&nearest, name);
        buffer_printf(&others, "%s%s", others.size ? ", " : "; it has ", name);
    }
    error_set(err, ENOENT, source, "no kernel for '%s'%s", wanted, buffer_span(&others).data);
    return nearest_suggest(&nearest, "", err);
}

static bool list_kernels(struct export_input *input, const char *source, const char *wanted,
                         struct error *err)
{
    struct catalog *catalog = input->exporter.catalog;
    AUTO(vector_free) struct vector archs = {0};
    if (!query_archs(catalog, &archs, err))
        return false;
    for (size_t i = 0; i < archs.count; i++) {
        size_t before = input->kernels.list.count;
        if (wanted && strcmp(wanted, archs.items[i]) != 0)
            continue;
        if (!query_kernels(catalog, QUERY_MIOPEN, archs.items[i], &input->kernels, err) ||
            (input->kernels.list.count > before && !vector_add(&input->archs, archs.items[i], err)))
            return false;
    }
    kernels_sort_by_store(&input->kernels);
    if (input->archs.count)
        return true;
    return wanted ? fail_no_arch(source, wanted, &archs, err)
                  : fail_at(err, ENOENT, source,
                            "no kernel that MIOpen loads, so nothing was written");
}

bool export_input_open(struct export_input *input, const char *source, const struct call *call,
                       struct error *err)
{
    bool salvage = call_option(call, "salvage") != NULL;
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    if (!suggest_source(&spec, source, err))
        return false;
    const struct catalog_config config = {.spec = &spec, .read_only = true, .salvage = salvage};
    input->exporter.policy = salvage ? EXPORT_SALVAGE : EXPORT_ALL;
    input->exporter.catalog = catalog_open(&config, err);
    if (input->exporter.catalog)
        return check_stores(input, err) &&
               list_kernels(input, source, call_option(call, "arch"), err);
    if (err->cause == CAUSE_TRUNCATED || err->cause == CAUSE_DAMAGED)
        error_remedy(err, "or add --salvage to take what can be read");
    return false;
}

void export_input_close(struct export_input *input)
{
    vector_free(&input->archs);
    kernels_free(&input->kernels);
    catalog_close(input->exporter.catalog);
}

/* SQLite would apply the old file's log to the new one. */
static bool check_sidecars(const char *path, struct error *err)
{
    static const char *const suffixes[] = {"-wal", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        AUTO_FREE char *sidecar = allocated(text_format("%s%s", path, suffixes[i]), err);
        if (!sidecar)
            return false;
        if (access(sidecar, F_OK) == 0)
            return fail_at(err, EBUSY, path,
                           "a program has it open, or left it unfinished" REMEDY
                           "end the program and remove %s, or choose another name",
                           sidecar);
    }
    return true;
}

static bool check_existing(const struct export_input *input, const char *typed,
                           const struct stat *status, struct error *err)
{
    if (!S_ISREG(status->st_mode))
        return fail_at(err, EINVAL, typed, "%s" REMEDY "give the name of the file to write",
                       S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    return !query_has_store(input->exporter.catalog, status) ||
           fail_at(err, EINVAL, typed,
                   "the output is one of the inputs" REMEDY "write it somewhere else");
}

char *export_input_place(const struct export_input *input, const char *typed,
                         struct newfile_place *place, struct error *err)
{
    struct stat status;
    bool exists = stat(typed, &status) == 0;
    if (exists && !check_existing(input, typed, &status, err))
        return NULL;
    *place = (struct newfile_place){.directory = AT_FDCWD};
    if (exists)
        place->rights = file_rights_of(&status);
    bool is_link = lstat(typed, &status) == 0 && S_ISLNK(status.st_mode);
    AUTO_FREE char *path = is_link ? realpath(typed, NULL) : strdup(typed);
    if (!path)
        error_set_errno(err, typed, "cannot write it");
    place->path = path;
    return path && check_sidecars(path, err) ? STEAL(path) : NULL;
}

bool export_input_fail(const struct export_input *input, struct error *err)
{
    if (input->exporter.policy != EXPORT_SALVAGE && err->code == EIO && err->cause != CAUSE_OUTPUT)
        error_remedy(err, "nothing was written; add --salvage to take the intact rows");
    return false;
}

bool export_print(const char *path, size_t kernels, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_on_path(err, path);
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, COLOUR_NONE, span_of(path));
    buffer_printf(&line, ": %zu kernel%s, %lld bytes", kernels, plural(kernels),
                  (long long)status.st_size);
    return output_line(&line, err);
}

void export_input_log_losses(const struct export_input *input)
{
    size_t damaged = input->exporter.left_out;
    if (damaged)
        log_warning("%zu damaged row%s could not be rescued", damaged, plural(damaged));
    if (input->faulty)
        log_warning("%zu store%s could not be read in full, and may have had more rows",
                    input->faulty, plural(input->faulty));
}

bool export_option_number(const struct call *call, const char *name, unsigned max, unsigned *number,
                          struct error *err)
{
    const char *text = call_option(call, name);
    uint64_t value = 0;
    if (text && (!text_number(span_of(text), 10, max, &value) || value == 0))
        return fail(err, EINVAL, "option '--%s' takes a number from 1 to %u, not '%s'", name, max,
                    text);
    *number = (unsigned)value;
    return true;
}
