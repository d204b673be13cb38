/* kdb ls: the tree's paths, and with -l what each code object needs of the GPU. */
#include "base/log.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/progress.h"
#include "kdb/cli/command.h"
#include "kdb/cli/resources.h"

struct survey {
    const struct files *files;
    struct vector chosen; /* `struct tree_file` */
    bool figures, spills, overrides, json;
    struct column columns[GRID_COLUMNS_MAX];
    struct grid grid;
    struct json_stream stream;
    struct progress progress;
    bool found_damage;
};

/* Of one file. With several entry points, each figure is the largest. */
struct summary {
    bool loaded;
    size_t size;
    int64_t resources[RESOURCES];
    char *problem; /* or NULL */
};

static void survey_free(struct survey *survey)
{
    vector_free(&survey->chosen);
    grid_free(&survey->grid);
}

static void summary_free(void *result)
{
    free(((struct summary *)result)->problem);
}

/* The row that MIOpen would load without the user's, or NULL if the file is no override. */
static const struct row *replaced_row(const struct tree_file *file)
{
    const struct row *top = file->row;
    if (row_state(top) != ROW_LIVE || !(row_is_user(top) || row_is_changeable(top)))
        return NULL;
    const struct row *row = top->next;
    while (row && (row->private_key || row->layer == top->layer))
        row = row->next;
    return row;
}

/* Why MIOpen does not load the file, or NULL if it is no draft. */
static const char *draft_reason(const struct tree_file *file)
{
    if (row_state(file->row) != ROW_DRAFT)
        return NULL;
    if (file->row->private_key->hint.flaw == FLAW_CUT)
        return "its bytes are empty or cut off";
    return file->name.data && file->args.data ? "write it again to make it live"
                                              : "its key is unknown";
}

static bool choose(struct survey *survey, const char *glob, struct error *err)
{
    struct vector *chosen = &survey->chosen;
    if (!files_select(survey->files, glob, chosen, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < chosen->count; i++) {
        struct tree_file *file = chosen->items[i];
        if (!survey->overrides || replaced_row(file) || draft_reason(file))
            chosen->items[kept++] = file;
    }
    chosen->count = kept;
    return true;
}

static bool summarise(void *context, struct parallel_item *item, struct error *err)
{
    const struct survey *survey = context;
    const struct tree_file *file = survey->chosen.items[item->index];
    struct summary *summary = item->result;
    AUTO_LOADED struct loaded loaded = {0};
    AUTO_METADATA struct metadata metadata = {0};
    summary->loaded = files_load(survey->files, file, &loaded, err);
    summary->size = loaded.bytes.size;
    bool read = summary->loaded && metadata_read(loaded.bytes, file->arch, &metadata, err);
    for (enum resource i = 0; i < RESOURCES; i++)
        summary->resources[i] = read ? metadata_most(&metadata, i) : RESOURCE_UNKNOWN;
    if (read)
        return true;
    return err->code != ENOMEM &&
           (summary->problem = allocated(strdup(error_message(err).text), err));
}

static json_t *to_json(const struct survey *survey, const struct tree_file *file,
                       const struct summary *summary)
{
    json_t *object = resources_file_json(file);
    if (survey->overrides) {
        const struct row *replaced = replaced_row(file);
        json_put_string(&object, "replaces", replaced ? row_store_path(replaced) : NULL);
        json_put_string(&object, "draft_reason", draft_reason(file));
    }
    if (summary) {
        json_put(&object, "size",
                 summary->loaded ? json_integer((json_int_t)summary->size) : json_null());
        resources_put(&object, summary->resources);
        json_put_string(&object, "problem", summary->problem);
    }
    return object;
}

static void choose_columns(struct survey *survey)
{
    static const struct column figures[] = {{"SIZE", true}, RESOURCE_TITLES, {"STORE", false}};
    size_t count = survey->figures ? COUNT_OF(figures) : 0;
    memcpy(survey->columns, figures, count * sizeof *figures);
    if (survey->overrides)
        survey->columns[count++] = (struct column){"CHANGE", false};
    survey->columns[count++] = (struct column){"PATH", false};
    survey->grid = (struct grid){.columns = survey->columns, .count = count};
}

static bool add_change(struct grid *grid, const struct tree_file *file, struct error *err)
{
    const struct row *replaced = replaced_row(file);
    AUTO_BUFFER struct buffer text = {0};
    const char *detail = replaced ? path_base(row_store_path(replaced)) : draft_reason(file);
    buffer_printf(&text, "%s%s", replaced ? "replaces " : "draft: ", detail ? detail : "");
    grid_text(grid, replaced ? COLOUR_GREEN : COLOUR_YELLOW, buffer_span(&text));
    return buffer_ok(&text, err);
}

/* `summary` is NULL without figures. */
static bool show(struct survey *survey, const struct tree_file *file, const struct summary *summary,
                 struct error *err)
{
    struct grid *grid = &survey->grid;
    if (survey->json)
        return json_stream_add(&survey->stream, to_json(survey, file, summary), err);
    if (grid->count == 1) {
        AUTO_BUFFER struct buffer line = {0};
        output_add(&line, COLOUR_NONE, span_of(file->path));
        return output_line(&line, err);
    }
    if (summary) {
        if (summary->loaded)
            grid_number(grid, COLOUR_NONE, summary->size);
        else
            grid_text(grid, COLOUR_RED, span_of("?"));
        resources_add_cells(grid, summary->resources, RESOURCE_COLUMNS);
        grid_text(grid, COLOUR_NONE, span_of(path_base(row_store_path(file->row))));
    }
    if (survey->overrides && !add_change(grid, file, err))
        return false;
    grid_text(grid, COLOUR_NONE, span_of(file->path));
    return true;
}

static bool collect(void *context, struct parallel_item *item, struct error *err)
{
    struct survey *survey = context;
    const struct summary *summary = item->result;
    progress_advance(&survey->progress, 1);
    if (!summary->loaded) {
        progress_erase(&survey->progress);
        log_warning("%s", summary->problem);
        survey->found_damage = true;
    }
    if (survey->spills && summary->resources[RESOURCE_VGPR_SPILLS] <= 0 &&
        summary->resources[RESOURCE_SGPR_SPILLS] <= 0)
        return true;
    return show(survey, survey->chosen.items[item->index], summary, err);
}

static bool show_all(struct survey *survey, struct error *err)
{
    if (!survey->figures) {
        for (size_t i = 0; i < survey->chosen.count; i++)
            if (!show(survey, survey->chosen.items[i], NULL, err))
                return false;
        return true;
    }
    const struct parallel_job job = {
        survey->chosen.count, sizeof(struct summary), survey, summarise, collect, summary_free};
    progress_begin(&survey->progress, "reading", job.count);
    /* JSON comes out meanwhile, and a bar would be drawn through it. */
    survey->progress.visible &= !(survey->json && isatty(STDOUT_FILENO));
    bool done = parallel_map(&job, err);
    progress_end(&survey->progress);
    return done;
}

static int ls(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO(survey_free)
    struct survey survey = {.files = &files,
                            .figures = call_option(call, "long") || call_option(call, "spills"),
                            .spills = call_option(call, "spills") != NULL,
                            .overrides = call_option(call, "overrides") != NULL,
                            .json = call_option(call, "json") != NULL};
    choose_columns(&survey);
    if (!files_open(&files, call->operands[0], err) || !choose(&survey, call->operands[1], err) ||
        !show_all(&survey, err) ||
        !(survey.json ? json_stream_end(&survey.stream, err) : grid_print(&survey.grid, err)))
        return EXIT_FAILURE;
    refuse(err, EIO); /* Damage was reported row by row. */
    return survey.found_damage ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command ls_command = {
    .name = "ls",
    .summary = "List the kernels, by their paths in the tree",
    .usage = "SOURCE [GLOB] [-l] [--spills] [--overrides] [--json]",
    .details =
        "GLOB matches whole parts of a path, and its * also matches /.\n"
        "With -l, each figure is the largest among the file's entry points, or - if the code\n"
        "object does not state it. LDS is in bytes for each workgroup, SCRATCH in bytes for each\n"
        "work-item. VSPILLS and SSPILLS count spilled vector and scalar registers.\n"
        "--overrides needs both sides in SOURCE: the user database and the system store.\n",
    .example = "  kdb ls auto 'naive_conv*' -l\n"
               "  kdb ls /opt/rocm/share/miopen/db --spills\n",
    .options = {{"long", NULL, "add size, registers, LDS, scratch, spills and store", 'l'},
                {"spills", NULL, "as -l, but only the kernels that spill registers", 0},
                {"overrides", NULL, "only the kernels that you have replaced, and drafts", 0},
                {"json", NULL, "print a JSON array, with each file's key", 0}},
    .min_operands = 1,
    .max_operands = 2,
    .function = ls,
};
