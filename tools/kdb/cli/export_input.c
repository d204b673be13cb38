#include "kdb/cli/export_input.h"

#include "base/log.h"
#include "base/nearest.h"
#include "base/text.h"
#include "catalog/inputs.h"
#include "kdb/cli/output.h"

static bool survey(struct haul *haul, struct error *err)
{
    AUTO_BUFFER struct buffer first = {0};
    struct inputs inputs = inputs_survey(haul->catalog, &first);
    haul->faulty = inputs.faulty;
    if (inputs.faulty && !haul->salvage)
        return fail_at(err, EIO, buffer_span(&first).data,
                       "not all of it can be read, so nothing was written" REMEDY
                       "add --salvage to take what can");
    if (inputs.drafts || inputs.plain)
        log_info("left out %zu draft%s and %zu plain file%s, which MIOpen does not load",
                 inputs.drafts, plural(inputs.drafts), inputs.plain, plural(inputs.plain));
    if (inputs.rocfft)
        log_info("left out %zu rocFFT kernel%s, which MIOpen does not load", inputs.rocfft,
                 plural(inputs.rocfft));
    return true;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct arch *)a)->name, ((const struct arch *)b)->name);
}

static bool fail_no_arch(const char *source, const char *wanted, const struct vector *archs,
                         struct error *err)
{
    struct nearest nearest = nearest_begin(span_of(wanted));
    AUTO_BUFFER struct buffer others = {0};
    for (size_t i = 0; i < archs->count; i++) {
        const char *name = ((const struct arch *)archs->items[i])->name;
        if (strcmp(name, wanted) == 0)
            continue;
        nearest_offer(&nearest, name);
        buffer_printf(&others, "%s%s", others.size ? ", " : "; it has ", name);
    }
    error_set(err, ENOENT, source, "no kernel for '%s'%s", wanted, buffer_span(&others).data);
    return nearest_suggest(&nearest, "", err);
}

static bool list_archs(struct haul *haul, const char *source, const char *wanted, struct error *err)
{
    AUTO(vector_free) struct vector archs = {0};
    if (!live_archs(haul->catalog, &archs, err))
        return false;
    vector_sort(&archs, by_name);
    haul->archs = allocated(calloc(archs.count + 1, sizeof *haul->archs), err);
    if (!haul->archs)
        return false;
    for (size_t i = 0; i < archs.count; i++) {
        const struct arch *arch = archs.items[i];
        if (wanted && strcmp(wanted, arch->name) != 0)
            continue;
        struct live_rows *rows = &haul->archs[haul->count++];
        if (!live_rows_list(haul->catalog, arch, rows, err))
            return false;
        haul->count -= rows->rows.count == 0;
    }
    if (haul->count)
        return true;
    return wanted ? fail_no_arch(source, wanted, &archs, err)
                  : fail_at(err, ENOENT, source,
                            "no kernel that MIOpen loads, so nothing was written");
}

bool haul_open(struct haul *haul, const struct call *call, struct error *err)
{
    haul->salvage = call_option(call, "salvage") != NULL;
    const struct catalog_config config = {
        .source = call->operands[0], .read_only = true, .salvage = haul->salvage};
    haul->catalog = catalog_open(&config, err);
    if (!haul->catalog && (err->cause == CAUSE_TRUNCATED || err->cause == CAUSE_DAMAGED))
        error_remedy(err, "or add --salvage to take what can be read");
    return haul->catalog && survey(haul, err) &&
           list_archs(haul, config.source, call_option(call, "arch"), err);
}

void haul_close(struct haul *haul)
{
    for (size_t i = 0; i < haul->count; i++)
        live_rows_free(&haul->archs[i]);
    free(haul->archs);
    catalog_close(haul->catalog);
}

const char *haul_arch(const struct live_rows *rows)
{
    return ((const struct row *)rows->rows.items[0])->entry->args->arch->name;
}

void haul_list_archs(const struct haul *haul, struct buffer *names)
{
    for (size_t i = 0; i < haul->count; i++)
        buffer_printf(names, "%s%s", i ? ", " : "", haul_arch(&haul->archs[i]));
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

static bool check_existing(const struct haul *haul, const char *typed, const struct stat *status,
                           struct error *err)
{
    if (!S_ISREG(status->st_mode))
        return fail_at(err, EINVAL, typed, "%s" REMEDY "give the name of the file to write",
                       S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    return !inputs_include(haul->catalog, status) ||
           fail_at(err, EINVAL, typed,
                   "the output is one of the inputs" REMEDY "write it somewhere else");
}

char *haul_output(const struct haul *haul, const char *typed, struct newfile_rights *rights,
                  struct error *err)
{
    struct stat status;
    bool exists = stat(typed, &status) == 0;
    if (exists && !check_existing(haul, typed, &status, err))
        return NULL;
    *rights = exists ? (struct newfile_rights){status.st_mode & 0777, true, status.st_gid}
                     : (struct newfile_rights){0};
    bool is_link = lstat(typed, &status) == 0 && S_ISLNK(status.st_mode);
    AUTO_FREE char *path = is_link ? realpath(typed, NULL) : strdup(typed);
    if (!path)
        error_set_errno(err, typed, "cannot write it");
    return path && check_sidecars(path, err) ? STEAL(path) : NULL;
}

int haul_fail(const struct haul *haul, struct error *err)
{
    if (haul->catalog && !haul->salvage && err->code == EIO &&
        !strstr(error_message(err).text, "--salvage") &&
        !strstr(error_message(err).text, "cannot write it"))
        error_remedy(err, "nothing was written; add --salvage to take the sound rows");
    return EXIT_FAILURE;
}

bool haul_print(const char *path, size_t kernels, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(err, "%s", path);
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, COLOUR_NONE, span_of(path));
    buffer_printf(&line, ": %zu kernel%s, %lld bytes", kernels, plural(kernels),
                  (long long)status.st_size);
    return output_line(&line, err);
}

void haul_note_losses(const struct haul *haul, size_t damaged)
{
    if (damaged)
        log_warning("%zu damaged row%s could not be rescued", damaged, plural(damaged));
    if (haul->faulty)
        log_warning("%zu store%s could not be read in full, and may have had more rows",
                    haul->faulty, plural(haul->faulty));
}

bool haul_number(const struct call *call, const char *name, unsigned max, unsigned *number,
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
