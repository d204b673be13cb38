/* kdb merge: SOURCE as stores that stock MIOpen loads, one for each arch. */
#include "export/miopen.h"

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/export_input.h"

#include <stdio.h>
#include <sys/stat.h>

/* One file to write. */
struct product {
    char *shown; /* as the user would spell it */
    struct export *export;
    size_t kernels;
};

struct merge {
    const char *typed;
    bool to_directory, made_directory;
    unsigned cu;
    struct merging merging;
    struct haul haul;
    struct product *products; /* one for each of the haul's archs */
};

static void merge_close(struct merge *merge)
{
    for (size_t i = 0; merge->products && i < merge->haul.count; i++) {
        export_close(merge->products[i].export);
        free(merge->products[i].shown);
    }
    free(merge->products);
    /* It goes only if nothing was put there. */
    if (merge->made_directory)
        rmdir(merge->typed);
    haul_close(&merge->haul);
}

static bool read_options(struct merge *merge, const struct call *call, struct error *err)
{
    merge->typed = call_option(call, "output");
    if (!merge->typed)
        return fail(err, EINVAL, "missing -o OUT.kdb or -o DIR/");
    struct stat status;
    merge->to_directory = span_ends(span_of(merge->typed), "/") ||
                          (stat(merge->typed, &status) == 0 && S_ISDIR(status.st_mode));
    merge->merging.raw = call_option(call, "raw") != NULL;
    merge->merging.salvage = call_option(call, "salvage") != NULL;
    merge->merging.bare_mcpu = call_option(call, "bare-mcpu") != NULL;
    if (!merge->to_directory && path_has_extension(merge->typed, ".kdbz"))
        return fail_at(err, EINVAL, merge->typed,
                       "that is a pack's name" REMEDY "end it in .kdb, or use 'kdb pack'");
    if (!merge->to_directory && call_option(call, "cu"))
        return fail(err, EINVAL,
                    "option '--cu' names the files in a directory" REMEDY "use -o DIR/");
    return haul_number(call, "cu", CU_MAX, &merge->cu, err);
}

/* A kern_db table does not say which arch a row is for: only the file's name does. */
static bool check_one_arch(const struct merge *merge, const char *source, struct error *err)
{
    AUTO_BUFFER struct buffer archs = {0};
    haul_list_archs(&merge->haul, &archs);
    if (!buffer_ok(&archs, err))
        return false;
    if (merge->haul.count > 1)
        return fail_at(err, EINVAL, source,
                       "it has several archs (%s), and a .kdb holds one" REMEDY
                       "pick one with --arch, or write a file for each with -o DIR/",
                       archs.data);
    struct target named;
    if (target_from_file_name(merge->typed, &named) && strcmp(named.arch, archs.data) != 0)
        log_warning("%s: its name says %s, but the kernels are for %s", merge->typed, named.arch,
                    archs.data);
    return true;
}

static bool make_directory(struct merge *merge, struct error *err)
{
    if (access(merge->typed, F_OK) == 0)
        return true;
    AUTO_FREE char *path = path_absolute(merge->typed);
    merge->made_directory =
        path ? path_make_directories(path, err) : fail_errno(err, "%s", merge->typed);
    return merge->made_directory;
}

static char *name_product(const struct merge *merge, const struct live_rows *rows)
{
    if (!merge->to_directory)
        return strdup(merge->typed);
    struct target target = {.cu = merge->cu};
    snprintf(target.arch, sizeof target.arch, "%s", haul_arch(rows));
    return text_format("%s%s%s.kdb", merge->typed, span_ends(span_of(merge->typed), "/") ? "" : "/",
                       target_format(&target).text);
}

static bool begin_products(struct merge *merge, struct error *err)
{
    merge->products = allocated(calloc(merge->haul.count, sizeof *merge->products), err);
    for (size_t i = 0; merge->products && i < merge->haul.count; i++) {
        struct product *product = &merge->products[i];
        struct newfile_rights rights;
        product->shown = allocated(name_product(merge, &merge->haul.archs[i]), err);
        AUTO_FREE char *path =
            product->shown ? haul_output(&merge->haul, product->shown, &rights, err) : NULL;
        product->export = path ? export_begin_as(path, rights, err) : NULL;
        if (!product->export)
            return false;
    }
    return merge->products != NULL;
}

static bool fill_products(struct merge *merge, struct error *err)
{
    size_t rows = 0, kernels = 0;
    for (size_t i = 0; i < merge->haul.count; i++)
        rows += merge->haul.archs[i].rows.count;
    progress_begin(&merge->merging.progress, "merging", rows);
    bool filled = true;
    for (size_t i = 0; filled && i < merge->haul.count; i++) {
        struct product *product = &merge->products[i];
        filled = merge_rows(&merge->merging, &merge->haul.archs[i], product->export,
                            &product->kernels, err) &&
                 export_seal(product->export, err);
        kernels += product->kernels;
    }
    progress_end(&merge->merging.progress);
    return filled &&
           (kernels || fail_at(err, ENODATA, merge->typed, "not written, since no row is sound"));
}

/* No file gets its name before all are on the disk, nor is a line printed: it could end us. */
static bool finish_products(const struct merge *merge, struct error *err)
{
    const struct product *end = merge->products + merge->haul.count;
    for (const struct product *product = merge->products; product < end; product++)
        if (product->kernels && !export_finish(product->export, err))
            return false;
    const struct merging *merging = &merge->merging;
    haul_note_losses(&merge->haul, merging->damaged);
    if (merging->bare_mcpu)
        log_info("keys rewritten to a bare -mcpu: %zu", merging->rewritten);
    if (merging->displaced)
        log_info("rows left out for another with the same key: %zu", merging->displaced);
    for (const struct product *product = merge->products; product < end; product++)
        if (product->kernels && !haul_print(product->shown, product->kernels, err))
            return false;
    return true;
}

static int merge_stores(const struct call *call, struct error *err)
{
    AUTO(merge_close) struct merge merge = {0};
    if (!read_options(&merge, call, err))
        return EXIT_WRONG_CALL;
    bool merged = haul_open(&merge.haul, call, err) &&
                  (merge.to_directory ? make_directory(&merge, err)
                                      : check_one_arch(&merge, call->operands[0], err)) &&
                  begin_products(&merge, err) && fill_products(&merge, err) &&
                  finish_products(&merge, err);
    return merged ? EXIT_SUCCESS : haul_fail(&merge.haul, err);
}

const struct command merge_command = {
    .name = "merge",
    .summary = "Write SOURCE as a store that stock MIOpen loads",
    .usage = "SOURCE -o OUT.kdb|DIR/ [OPTIONS]",
    .details = "It holds, for each key, the kernel that MIOpen would load through a mount: a user\n"
               "database wins, then SOURCE from left to right. Every row is checked.\n",
    .example = "  kdb merge node1/gfx942130.ukdb:node2/gfx942130.ukdb -o gfx942.kdb\n"
               "  kdb merge kernels.kdbz -o db/ --cu 304\n",
    .options =
        {
            {"output", "FILE|DIR/", "the store to write, or a directory for one of each arch", 'o'},
            {"arch", "ARCH", "take only this arch", 0},
            {"cu", "N", "put this CU count in the names of the files in DIR", 0},
            {"raw", NULL, "store kernels uncompressed: larger, and faster to load", 0},
            SALVAGE_OPTION,
            {"bare-mcpu", NULL, "rewrite keys that end as in -mcpu=gfx942:xnack-", 0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .function = merge_stores,
};
