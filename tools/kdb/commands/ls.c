/* kdb ls: the tree's paths, and with -l what each code object needs of the GPU. */
#include "base/log.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/progress.h"
#include "kdb/cli/command.h"
#include "kdb/cli/resources.h"

struct ls_job {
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

static void job_free(struct ls_job *job)
{
    vector_free(&job->chosen);
    grid_free(&job->grid);
}

static void summary_free(void *result)
{
    free(((struct summary *)result)->problem);
}

/* With --overrides, the store that MIOpen would use without the user's row. Else NULL. */
static bool find_replaced(const struct ls_job *job, const struct tree_file *file,
                          const char **store, struct error *err)
{
    const struct kernel_origin top = kernel_origin(file->kernel);
    AUTO_KERNELS struct kernels hidden = {0};
    *store = NULL;
    if (job->overrides && kernel_state(file->kernel) == ROW_LIVE && (top.user || top.changeable) &&
        !query_beneath(job->files->catalog, file->kernel, &hidden, err))
        return false;
    for (size_t i = 0; !*store && i < hidden.list.count; i++) {
        const struct kernel *kernel = hidden.list.items[i];
        if (kernel_state(kernel) == ROW_LIVE && kernel_origin(kernel).store != top.store)
            *store = kernel_origin(kernel).path;
    }
    return true;
}

/* Why MIOpen does not load the file, or NULL if it is no draft. */
static const char *draft_reason(const struct tree_file *file)
{
    if (kernel_state(file->kernel) != ROW_DRAFT)
        return NULL;
    if (kernel_is_cut(file->kernel))
        return "its bytes are empty or cut off";
    return file->name.data && file->args.data ? "write it again to make it live"
                                              : "its key is unknown";
}

static bool choose(struct ls_job *job, const char *glob, struct error *err)
{
    struct vector *chosen = &job->chosen;
    if (!files_select(job->files, glob, chosen, err))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < chosen->count; i++) {
        struct tree_file *file = chosen->items[i];
        const char *replaced;
        if (!find_replaced(job, file, &replaced, err))
            return false;
        if (!job->overrides || replaced || draft_reason(file))
            chosen->items[kept++] = file;
    }
    chosen->count = kept;
    return true;
}

static bool summarise(void *context, struct parallel_item *item, struct error *err)
{
    const struct ls_job *job = context;
    const struct tree_file *file = job->chosen.items[item->index];
    struct summary *summary = item->result;
    AUTO(loaded_kernel_free) struct loaded_kernel loaded = {0};
    AUTO_METADATA struct metadata metadata = {0};
    summary->loaded = kernel_load(job->files->catalog, file->kernel, &loaded, err);
    summary->size = loaded.object.size;
    bool read =
        summary->loaded && metadata_read(buffer_span(&loaded.object), file->arch, &metadata, err);
    for (enum resource i = 0; i < RESOURCES; i++)
        summary->resources[i] = read ? metadata_most(&metadata, i) : RESOURCE_UNKNOWN;
    if (read)
        return true;
    return err->code != ENOMEM &&
           (summary->problem = allocated(strdup(error_message(err).text), err));
}

static json_t *to_json(const struct ls_job *job, const struct tree_file *file, const char *replaced,
                       const struct summary *summary)
{
    json_t *object = resources_file_json(file);
    if (job->overrides) {
        json_put_string(&object, "replaces", replaced);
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

static void choose_columns(struct ls_job *job)
{
    static const struct column figures[] = {{"SIZE", true}, RESOURCE_TITLES, {"STORE", false}};
    size_t count = job->figures ? COUNT_OF(figures) : 0;
    memcpy(job->columns, figures, count * sizeof *figures);
    if (job->overrides)
        job->columns[count++] = (struct column){"CHANGE", false};
    job->columns[count++] = (struct column){"PATH", false};
    job->grid = (struct grid){.columns = job->columns, .count = count};
}

static bool add_change(struct grid *grid, const struct tree_file *file, const char *replaced,
                       struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *detail = replaced ? path_base(replaced) : draft_reason(file);
    buffer_printf(&text, "%s%s", replaced ? "replaces " : "draft: ", detail ? detail : "");
    grid_text(grid, replaced ? COLOUR_GREEN : COLOUR_YELLOW, buffer_span(&text));
    return buffer_ok(&text, err);
}

/* `summary` is NULL without figures. */
static bool show(struct ls_job *job, const struct tree_file *file, const struct summary *summary,
                 struct error *err)
{
    struct grid *grid = &job->grid;
    const char *replaced;
    if (!find_replaced(job, file, &replaced, err))
        return false;
    if (job->json)
        return json_stream_add(&job->stream, to_json(job, file, replaced, summary), err);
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
        grid_text(grid, COLOUR_NONE, span_of(path_base(kernel_origin(file->kernel).path)));
    }
    if (job->overrides && !add_change(grid, file, replaced, err))
        return false;
    grid_text(grid, COLOUR_NONE, span_of(file->path));
    return true;
}

static bool collect(void *context, struct parallel_item *item, struct error *err)
{
    struct ls_job *job = context;
    const struct summary *summary = item->result;
    progress_advance(&job->progress, 1);
    if (!summary->loaded) {
        progress_erase(&job->progress);
        log_warning("%s", summary->problem);
        job->found_damage = true;
    }
    if (job->spills && summary->resources[RESOURCE_VGPR_SPILLS] <= 0 &&
        summary->resources[RESOURCE_SGPR_SPILLS] <= 0)
        return true;
    return show(job, job->chosen.items[item->index], summary, err);
}

static bool show_all(struct ls_job *job, struct error *err)
{
    if (!job->figures) {
        for (size_t i = 0; i < job->chosen.count; i++)
            if (!show(job, job->chosen.items[i], NULL, err))
                return false;
        return true;
    }
    const struct parallel_job map = {
        job->chosen.count, sizeof(struct summary), job, summarise, collect, summary_free};
    progress_begin(&job->progress, "reading", map.count);
    /* JSON comes out meanwhile, and a bar would be drawn through it. */
    job->progress.visible &= !(job->json && isatty(STDOUT_FILENO));
    bool done = parallel_map(&map, err);
    progress_end(&job->progress);
    return done;
}

static int ls(const struct call *call, struct error *err)
{
    AUTO_FILES struct files files = {0};
    AUTO(job_free)
    struct ls_job job = {.files = &files,
                         .figures = call_option(call, "long") || call_option(call, "spills"),
                         .spills = call_option(call, "spills") != NULL,
                         .overrides = call_option(call, "overrides") != NULL,
                         .json = call_option(call, "json") != NULL};
    choose_columns(&job);
    if (!files_open(&files, call->operands[0], err) || !choose(&job, call->operands[1], err) ||
        !show_all(&job, err) ||
        !(job.json ? json_stream_end(&job.stream, err) : grid_print(&job.grid, err)))
        return EXIT_FAILURE;
    refuse(err, EIO); /* Damage was reported row by row. */
    return job.found_damage ? EXIT_FAILURE : EXIT_SUCCESS;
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
