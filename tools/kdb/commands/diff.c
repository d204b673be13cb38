/* kdb diff: the kernels that two sources do not share. */
#include "base/log.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "kdb/cli/output.h"
#include "kdb/cli/record_diff.h"
#include "kdb/cli/record_source.h"
#include "kdb/cli/subject.h"
#include "kdb/code/object_diff.h"
#include "object/bundle.h"
#include "object/object.h"

#include <stdio.h>

enum side {
    OLD,
    NEW,
    SIDES
};

enum change {
    ADDED,
    REMOVED,
    CHANGED,
    UNREADABLE,
    SAME,
    CHANGES
};

static const struct {
    const char *name;
    enum colour colour;
} changes[] = {
    [ADDED] = {"added", COLOUR_GREEN},
    [REMOVED] = {"removed", COLOUR_RED},
    [CHANGED] = {"changed", COLOUR_YELLOW},
    [UNREADABLE] = {"unreadable", COLOUR_BOLD},
};

/* One key. A side that lacks it has no file. */
struct pair {
    const struct tree_file *file[SIDES];
    struct object_info info[SIDES]; /* known if it is CHANGED or SAME */
    enum change change;
};

struct diff {
    const char *glob; /* or NULL */
    bool with_code;
    struct files sides[SIDES];
    struct pair *pairs;
    size_t count;
    size_t totals[CHANGES];
    struct progress progress;
    struct record_source records[SIDES];
    struct vector record_changes;
};

static void diff_free(struct diff *diff)
{
    free(diff->pairs);
    vector_free_items(&diff->record_changes);
    for (int side = NEW; side >= OLD; side--) {
        files_close(&diff->sides[side]);
        record_source_close(&diff->records[side]);
    }
}

/* A path stands for one key, and both lists are in order of path. */
static bool pair_up(struct diff *diff, struct error *err)
{
    const struct vector *old = &diff->sides[OLD].list, *new = &diff->sides[NEW].list;
    diff->pairs = allocated(calloc(old->count + new->count + 1, sizeof *diff->pairs), err);
    for (size_t i = 0, j = 0; diff->pairs && (i < old->count || j < new->count);) {
        const struct tree_file *a = i < old->count ? old->items[i] : NULL;
        const struct tree_file *b = j < new->count ? new->items[j] : NULL;
        int order = a && b ? strcmp(a->path, b->path) : a ? -1 : 1;
        diff->pairs[diff->count++] =
            (struct pair){.file = {order <= 0 ? a : NULL, order >= 0 ? b : NULL}};
        i += order <= 0;
        j += order >= 0;
    }
    return diff->pairs != NULL;
}

static bool measure(const struct diff *diff, struct pair *pair, enum side side, struct error *err)
{
    return kernel_measure(diff->sides[side].catalog, pair->file[side]->kernel, &pair->info[side],
                          err);
}

/* The result is why the pair is UNREADABLE. */
static bool compare(void *context, struct parallel_item *item, struct error *err)
{
    const struct diff *diff = context;
    struct pair *pair = &diff->pairs[item->index];
    struct error *why = item->result;
    if (!pair->file[OLD] || !pair->file[NEW])
        pair->change = pair->file[OLD] ? REMOVED : ADDED;
    else if (measure(diff, pair, OLD, why) && measure(diff, pair, NEW, why))
        pair->change = md5_equal(pair->info[OLD].md5, pair->info[NEW].md5) ? SAME : CHANGED;
    else
        pair->change = UNREADABLE;
    return pair->change != UNREADABLE || why->code != ENOMEM || fail_memory(err);
}

static bool count_change(void *context, struct parallel_item *item, struct error *err)
{
    (void)err;
    struct diff *diff = context;
    enum change change = diff->pairs[item->index].change;
    if (change == UNREADABLE)
        log_warning("%s", error_message(item->result).text);
    diff->totals[change]++;
    progress_advance(&diff->progress, 1);
    return true;
}

static bool compare_all(struct diff *diff, struct error *err)
{
    struct parallel_job job = {.count = diff->count,
                               .result_size = sizeof(struct error),
                               .context = diff,
                               .work = compare,
                               .collect = count_change};
    progress_begin(&diff->progress, "comparing", job.count);
    bool compared = parallel_map(&job, err);
    progress_end(&diff->progress);
    return compared;
}

static enum change change_of(const struct record_change *change)
{
    return !change->old ? ADDED : !change->new ? REMOVED : CHANGED;
}

static bool compare_records(struct diff *diff, struct error *err)
{
    if (!record_diff(&diff->records[OLD].set, &diff->records[NEW].set, &diff->record_changes,
                     &diff->totals[SAME], err))
        return false;
    for (size_t i = 0; i < diff->record_changes.count; i++)
        diff->totals[change_of(diff->record_changes.items[i])]++;
    return true;
}

static bool open_sides(struct diff *diff, const struct call *call, struct error *err)
{
    for (int side = OLD; side < SIDES; side++)
        if (!record_source_open(&diff->records[side], call->operands[side], err))
            return false;
    for (int side = OLD; side < SIDES; side++)
        if (diff->records[side].kernels &&
            !files_open_loadable(&diff->sides[side], diff->records[side].kernels, err))
            return false;
    return true;
}

static const struct tree_file *either_file(const struct pair *pair)
{
    return pair->file[pair->file[NEW] ? NEW : OLD];
}

/* The bytes of a changed kernel. One that is damaged stays empty: that is for `verify` to find. */
struct both {
    struct loaded_kernel loaded[SIDES];
    struct buffer titles[SIDES];
    struct diff_side sides[SIDES];
};

static void both_free(struct both *both)
{
    for (int side = OLD; side < SIDES; side++) {
        loaded_kernel_free(&both->loaded[side]);
        buffer_free(&both->titles[side]);
    }
}

static void load_both(const struct diff *diff, const struct pair *pair, struct both *both)
{
    struct error ignored;
    for (int side = OLD; side < SIDES; side++) {
        const struct tree_file *file = pair->file[side];
        (void)kernel_load(diff->sides[side].catalog, file->kernel, &both->loaded[side], &ignored);
        buffer_printf(&both->titles[side], "%s/%s", side == OLD ? "old" : "new", file->path);
        both->sides[side] = (struct diff_side){buffer_span(&both->titles[side]).data, file->arch,
                                               buffer_span(&both->loaded[side].object)};
    }
}

/* Into `object`, or for NULL as text. */
static bool show_change(const struct diff *diff, const struct pair *pair, json_t **object,
                        struct error *err)
{
    if (pair->change != CHANGED)
        return true;
    AUTO(both_free) struct both both = {0};
    load_both(diff, pair, &both);
    return object ? object_diff_put(object, both.sides[OLD], both.sides[NEW], diff->with_code, err)
                  : object_diff_print(both.sides[OLD], both.sides[NEW], diff->with_code, err);
}

static json_t *side_to_json(const struct pair *pair, enum side side)
{
    if (!pair->file[side])
        return json_null();
    json_t *object = json_object();
    json_put_string(&object, "store", kernel_origin(pair->file[side]->kernel).path);
    if (pair->change == CHANGED)
        json_put_string(&object, "md5", md5_format(pair->info[side].md5).text);
    return object;
}

static bool print_json(const struct diff *diff, struct error *err)
{
    struct json_stream stream = {0};
    for (const struct pair *pair = diff->pairs; pair < diff->pairs + diff->count; pair++) {
        if (pair->change == SAME)
            continue;
        const struct tree_file *file = either_file(pair);
        json_t *object = json_object();
        json_put_string(&object, "change", changes[pair->change].name);
        json_put_string(&object, "path", file->path);
        json_put_string(&object, "arch", file->arch);
        json_put_text(&object, "name", file->name);
        json_put_text(&object, "args", file->args);
        json_put(&object, "old", side_to_json(pair, OLD));
        json_put(&object, "new", side_to_json(pair, NEW));
        if (!show_change(diff, pair, &object, err) || !json_stream_add(&stream, object, err))
            return false;
    }
    for (size_t i = 0; i < diff->record_changes.count; i++) {
        json_t *object = json_object();
        json_put_string(&object, "change", changes[change_of(diff->record_changes.items[i])].name);
        record_change_put(&object, diff->record_changes.items[i]);
        if (!json_stream_add(&stream, object, err))
            return false;
    }
    return json_stream_end(&stream, err);
}

static bool print_line(enum change change, size_t width, struct span path, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, changes[change].colour, span_of(changes[change].name));
    buffer_printf(&line, "%*s", (int)(width - strlen(changes[change].name)) + 2, "");
    output_add(&line, COLOUR_NONE, path);
    return output_line(&line, err);
}

static bool print_text(const struct diff *diff, struct error *err)
{
    size_t width = 0;
    for (enum change change = 0; change < SAME; change++)
        if (diff->totals[change] && strlen(changes[change].name) > width)
            width = strlen(changes[change].name);
    for (const struct pair *pair = diff->pairs; pair < diff->pairs + diff->count; pair++)
        if (pair->change != SAME &&
            !(print_line(pair->change, width, span_of(either_file(pair)->path), err) &&
              show_change(diff, pair, NULL, err)))
            return false;
    for (size_t i = 0; i < diff->record_changes.count; i++) {
        AUTO_BUFFER struct buffer path = {0};
        record_change_path(diff->record_changes.items[i], &path);
        if (!print_line(change_of(diff->record_changes.items[i]), width, buffer_span(&path), err))
            return false;
    }
    return output_flush(err);
}

/* Of two bundles, takes the first target whose code has changed. */
static void choose_target(struct subject *old, struct subject *new)
{
    struct error ignored;
    AUTO_BUNDLE struct bundle bundle = {0};
    struct span before = buffer_span(&old->loaded.object), after = buffer_span(&new->loaded.object);
    if (new->alone.name.data || !object_is_bundle(before) || !bundle_open(&bundle, after, &ignored))
        return;
    for (struct bundle_entry entry; bundle_next(&bundle, &entry);) {
        const struct gpu_name gpu = gpu_of_id(entry.id);
        AUTO_BUFFER struct buffer a = {0}, b = {0};
        if (!object_suits(before, gpu.text) || !object_unwrap(before, gpu.text, &a, &ignored) ||
            !object_unwrap(after, gpu.text, &b, &ignored) ||
            span_equal(buffer_span(&a), buffer_span(&b)))
            continue;
        snprintf(old->arch, sizeof old->arch, "%s", gpu.text);
        snprintf(new->arch, sizeof new->arch, "%s", gpu.text);
        break;
    }
    subject_tell_of_others(new);
}

/* Two code objects are compared with each other, whatever their names. */
static int diff_files(const struct call *call, struct error *err)
{
    AUTO_SUBJECT struct subject old = {0}, new = {0};
    if (!subject_open_alone(&old, call->operands[OLD], err) ||
        !subject_open_alone(&new, call->operands[NEW], err))
        return EXIT_FAILURE;
    choose_target(&old, &new);
    struct diff_side a = {old.file->path, old.arch, buffer_span(&old.loaded.object)};
    struct diff_side b = {new.file->path, new.arch, buffer_span(&new.loaded.object)};
    bool differ = !span_equal(a.object, b.object), with_code = call_option(call, "code") != NULL,
         shown;
    if (call_option(call, "json")) {
        struct json_stream stream = {0};
        json_t *object = differ ? json_pack("{ss}", "change", changes[CHANGED].name) : NULL;
        json_put_string(&object, "path", b.title);
        shown = (!differ || (object_diff_put(&object, a, b, with_code, err) &&
                             json_stream_add(&stream, object, err))) &&
                json_stream_end(&stream, err);
    } else {
        shown =
            !differ || (print_line(CHANGED, strlen(changes[CHANGED].name), span_of(b.title), err) &&
                        object_diff_print(a, b, with_code, err) && output_flush(err));
    }
    if (shown)
        refuse(err, 0);
    return shown && !differ ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Leaves each side only the files that match. One side may have none. */
static bool narrow(struct diff *diff, struct error *err)
{
    bool found = false;
    for (int side = OLD; side < SIDES; side++) {
        struct vector chosen = {0};
        found |= files_select(&diff->sides[side], diff->glob, &chosen, err);
        vector_free(&diff->sides[side].list);
        diff->sides[side].list = chosen;
    }
    return found;
}

static int diff_main(const struct call *call, struct error *err)
{
    if (subject_is_code(call->operands[OLD]) && subject_is_code(call->operands[NEW]))
        return diff_files(call, err);
    AUTO(diff_free)
    struct diff diff = {call->operands[2], .with_code = call_option(call, "code") != NULL};
    if (!open_sides(&diff, call, err) || (diff.glob && !narrow(&diff, err)) ||
        !pair_up(&diff, err) || !compare_all(&diff, err) ||
        (!diff.glob && !compare_records(&diff, err)) ||
        !(call_option(call, "json") ? print_json : print_text)(&diff, err))
        return EXIT_FAILURE;
    const size_t *totals = diff.totals;
    if (totals[ADDED] + totals[REMOVED] + totals[CHANGED] + totals[UNREADABLE] == 0)
        return EXIT_SUCCESS;
    error_set(err, EINVAL, NULL, "%zu added, %zu removed, %zu changed, %zu the same", totals[ADDED],
              totals[REMOVED], totals[CHANGED], totals[SAME]);
    if (totals[UNREADABLE])
        error_remedy(err, "%zu unreadable: see 'kdb verify'", totals[UNREADABLE]);
    return EXIT_FAILURE;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "List the kernels that were added, removed or changed between two sources",
    .usage = "SOURCE SOURCE [GLOB] [--code] [--json]",
    .details =
        "Compares the kernels that MIOpen would load, from the first SOURCE to the second,\n"
        "by their stored md5. The exit status is 1 if they differ.\n"
        "Find and tuning files in a SOURCE are compared record by record.\n"
        "Under a changed kernel come the entry points whose resources differ. GLOB is as for\n"
        "'kdb ls'. Two code objects, or two paths in mounts, are compared with each other.\n",
    .example = "  kdb diff /opt/rocm-6.1.0/share/miopen/db /opt/rocm-6.2.0/share/miopen/db\n",
    .options = {{.name = "json", .help = "print JSON, with each key"},
                {.name = "code", .help = "add a diff of the instructions, without addresses"}},
    .min_operands = 2,
    .max_operands = 3,
    .function = diff_main,
};
