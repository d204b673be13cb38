/* kdb compact: folds each identity's packs in a shared directory into one for each arch. */
#include "kdb/commands/compact.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/command.h"
#include "kdb/cli/output.h"

#define PARTIAL_LIFE (SECOND * 24 * 60 * 60)
#define ROUNDS_MAX 30
#define PAUSE_STEP (20 * MILLISECOND)

struct compaction {
    char *drop;            /* the tree path that --drop means, or NULL */
    size_t sound, skipped; /* packs */
};

static bool is_partial(const char *name)
{
    return span_starts(span_of(name), NEWFILE_PARTIAL_PREFIX) &&
           span_ends(span_of(name), NEWFILE_PARTIAL_SUFFIX);
}

static bool sweep(const char *directory, struct error *err)
{
    AUTO(vector_free_items) struct vector paths = {0};
    if (!shelf_list(directory, is_partial, &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        struct stat status;
        if (lstat(path, &status) == 0 &&
            clock_from_timespec(status.st_mtim) < clock_wall() - PARTIAL_LIFE &&
            unlink(path) != 0 && errno != ENOENT)
            log_warning("%s: cannot delete it: %s", path, strerror(errno));
    }
    return true;
}

/* Of uneven length, so that two compactions that got in each other's way fall out of step. */
static void pause_before(unsigned round)
{
    if (round)
        clock_sleep(clock_wall() % (PAUSE_STEP * round));
}

static bool fail_busy(const char *directory, struct error *err)
{
    return fail_at(err, EAGAIN, directory,
                   "other programs keep replacing its packs" REMEDY "try again");
}

/* Whether a kernel was withdrawn meanwhile, which our new pack may have brought back. */
static bool missed_withdrawal(const struct shelf *shelf)
{
    struct error ignored; /* The next round reports it. */
    AUTO(withdrawals_free) struct withdrawals now = {0};
    return !withdrawals_read(&now, shelf->directory, &ignored) ||
           !span_equal(buffer_span(&now.text), buffer_span(&shelf->withdrawals.text));
}

static bool print_folding(const char *directory, const struct folding *done, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, COLOUR_NONE, span_of(directory));
    if (done->inputs)
        buffer_printf(&line, ": folded %zu pack%s into %zu, with %zu kernel%s", done->inputs,
                      plural(done->inputs), done->outputs, done->kernels, plural(done->kernels));
    else
        buffer_add_text(&line, ": nothing to fold");
    if (done->dropped)
        buffer_printf(&line, "; dropped %zu", done->dropped);
    return output_line(&line, err);
}

static bool report_skipped(struct compaction *compaction, const struct shelf *shelf,
                           struct error *err)
{
    bool dropped = true;
    for (size_t i = 0; i < shelf->packs.count; i++) {
        const struct shelved *pack = shelf->packs.items[i];
        compaction->sound += !pack->problem;
        compaction->skipped += pack->problem != NULL;
        if (pack->problem)
            log_warning("%s; skipped, and left in place", pack->problem);
        if (pack->problem && pack->withdrawn && compaction->drop)
            dropped =
                fail_at(err, EIO, pack->path,
                        "it still serves a withdrawn kernel" REMEDY
                        "delete it, or replace it with what 'kdb pack --salvage' makes of it");
    }
    return dropped;
}

static bool has_problem(const struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->packs.count; i++)
        if (((const struct shelved *)shelf->packs.items[i])->problem)
            return true;
    return false;
}

static bool compact_identity(struct compaction *compaction, const char *directory,
                             struct error *err)
{
    bool printed = false;
    for (unsigned round = 0; round < ROUNDS_MAX; round++) {
        pause_before(round);
        AUTO(shelf_close) struct shelf shelf = {0};
        if (!shelf_open(&shelf, directory, err) || !shelf_choose(&shelf, err))
            return false;
        /* A pack that another compaction took is not a damaged one. */
        if (has_problem(&shelf) && shelf_has_moved(&shelf))
            continue;
        struct folding done = {0};
        if (!fold_shelf(&shelf, &done, err)) {
            /* No other cause goes away by starting over. */
            bool raced = err->code == ENOENT || err->code == EIO;
            if (err->code == ESTALE || (raced && shelf_has_moved(&shelf)))
                continue;
            return false;
        }
        if ((done.inputs || (shelf.packs.count && !printed)) &&
            !print_folding(directory, &done, err))
            return false;
        printed = true;
        /* After a drop, look again: another compaction may have copied the kernel meanwhile. */
        if (!done.dropped && !missed_withdrawal(&shelf))
            return report_skipped(compaction, &shelf, err);
    }
    return fail_busy(directory, err);
}

/* Sets `*path` to the tree path that `typed` means here. ENOENT if there is none. */
static bool find_drop(const struct shelf *shelf, const char *directory, const char *typed,
                      char **path, struct error *err)
{
    AUTO_BUFFER struct buffer source = {0};
    AUTO_FILES struct files files = {0};
    const char *found = typed;
    while (found && !withdrawals_have(&shelf->withdrawals, found))
        found = strchr(found, '/') ? strchr(found, '/') + 1 : NULL;
    if (!found) {
        if (!shelf_files(shelf, true, &source, &files, err))
            return false;
        files.source = directory;
        const struct tree_file *file = files_find(&files, typed, err);
        if (!file)
            return false;
        found = file->path;
    }
    *path = allocated(strdup(found), err);
    return *path != NULL;
}

/* An identity that has the kernel to drop. */
struct holder {
    const char *directory;
    struct newfile_rights rights;
};

/* Adds the identity to `holders` if it has the kernel; else `missing` may get the better hint. */
static bool look_for_drop(struct compaction *compaction, const char *directory, const char *typed,
                          struct vector *holders, struct error *missing, struct error *err)
{
    for (unsigned round = 0; round < ROUNDS_MAX; round++) {
        pause_before(round);
        AUTO(shelf_close) struct shelf shelf = {0};
        AUTO_FREE char *path = NULL;
        if (!shelf_open(&shelf, directory, err))
            return false;
        if (!find_drop(&shelf, directory, typed, &path, err)) {
            if (shelf_has_moved(&shelf))
                continue;
            if (shelf.packs.count || !error_has_reason(missing))
                *missing = *err;
            return err->code == ENOENT;
        }
        if (compaction->drop && strcmp(compaction->drop, path) != 0)
            return fail(err, EINVAL, "'%s' matches both %s and %s" REMEDY "name one", typed,
                        compaction->drop, path);
        free(compaction->drop);
        compaction->drop = STEAL(path);
        if (!vector_adopt(holders, malloc(sizeof(struct holder)), err))
            return false;
        *(struct holder *)holders->items[holders->count - 1] =
            (struct holder){directory, shelf.rights};
        return true;
    }
    return fail_busy(directory, err);
}

static bool withdraw(struct compaction *compaction, const struct vector *identities,
                     const char *typed, struct error *err)
{
    AUTO(vector_free_items) struct vector holders = {0};
    struct error missing = {0};
    for (size_t i = 0; i < identities->count; i++)
        if (!look_for_drop(compaction, identities->items[i], typed, &holders, &missing, err))
            return false;
    for (size_t i = 0; i < holders.count; i++) {
        const struct holder *holder = holders.items[i];
        if (!withdrawals_add(holder->directory, compaction->drop, holder->rights, err))
            return false;
        log_info("%s: withdrew %s", holder->directory, compaction->drop);
    }
    if (!holders.count)
        *err = missing;
    return holders.count > 0;
}

static bool may_be_identity(const char *name)
{
    return name[0] != '.' && strcmp(name, "lost+found") != 0 && !path_has_extension(name, ".kdbz");
}

/* DIR may be an identity's own directory, so it counts as one. Links are not followed. */
static bool list_identities(const char *top, struct vector *identities, struct error *err)
{
    AUTO(vector_free_items) struct vector paths = {0};
    if (!shelf_list(top, may_be_identity, &paths, err) ||
        !vector_adopt(identities, strdup(top), err))
        return false;
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (lstat(paths.items[i], &status) == 0 && S_ISDIR(status.st_mode) &&
            !vector_adopt(identities, STEAL(paths.items[i]), err))
            return false;
    }
    return true;
}

static void compaction_free(struct compaction *compaction)
{
    free(compaction->drop);
}

static int compact(const struct call *call, struct error *err)
{
    const char *top = call->operands[0], *drop = call_option(call, "drop");
    if (drop && !drop[0]) {
        error_set(err, EINVAL, NULL, "option '--drop' needs a kernel's path");
        return EXIT_WRONG_CALL;
    }
    AUTO(compaction_free) struct compaction compaction = {0};
    AUTO(vector_free_items) struct vector identities = {0};
    if (!list_identities(top, &identities, err) ||
        (drop && !withdraw(&compaction, &identities, drop, err)))
        return EXIT_FAILURE;
    bool all = true;
    for (size_t i = 0; i < identities.count; i++) {
        if (sweep(identities.items[i], err) &&
            compact_identity(&compaction, identities.items[i], err))
            continue;
        log_error(err);
        all = false;
    }
    refuse(err, EIO);
    if (all && !compaction.sound && compaction.skipped)
        all = fail_at(err, EIO, top, "none of its packs can be read");
    else if (all && !compaction.sound && !drop)
        log_info("%s: no packs there", top);
    return all ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command compact_command = {
    .name = "compact",
    .summary = "Fold the packs of a shared directory into one for each arch",
    .usage = "DIR [OPTIONS]",
    .details = "DIR is what 'kdb run --shared' was given, or one identity's directory in it.\n"
               "Jobs and other compactions may be running.\n",
    .example = "  kdb compact /shared/kernels\n"
               "  kdb compact /shared/kernels --drop 'naive_conv.cpp.1f0c9a7be2d4.co'\n",
    .options = {{"drop", "PATH", "withdraw this kernel, and keep nodes from publishing it", 0}},
    .min_operands = 1,
    .max_operands = 1,
    .function = compact,
};
