/* kdb info: one file's key, its row, and what its code object says of itself. */
#include "kdb/cli/resources.h"
#include "kdb/cli/subject.h"

#include <stdio.h>

struct details {
    struct subject subject;
    struct kernels hidden;
    bool is_loaded;
    struct md5_text md5;
    struct metadata metadata;
    struct error problem; /* no text if all of it could be read */
};

static void details_free(struct details *details)
{
    kernels_free(&details->hidden);
    metadata_free(&details->metadata);
    subject_free(&details->subject);
}

/* The key of a damaged row is worth showing too, so a failure only ends the gathering. */
static void gather(struct details *details)
{
    const struct tree_file *file = details->subject.file;
    struct error *err = &details->problem;
    details->is_loaded = subject_load(&details->subject, err);
    if (!details->is_loaded)
        return;
    struct span object = buffer_span(&details->subject.loaded.object);
    details->md5 = md5_format(md5_of(object));
    if (metadata_read(object, file->arch, &details->metadata, err))
        refuse(err, 0);
    else
        error_prefix(err, "%s", file->path);
}

static struct span store_of(const struct kernel *kernel)
{
    return span_of(kernel_origin(kernel).path);
}

static struct span attribute_of(const struct subject *subject, enum attribute attribute)
{
    return (struct span){subject->attributes[attribute].data, subject->attributes[attribute].size};
}

static struct span state_of(const struct subject *subject)
{
    const struct kernel *kernel = subject->file->kernel;
    return kernel ? span_of(row_state_name(kernel_state(kernel)))
                  : attribute_of(subject, ATTRIBUTE_STATE);
}

static struct span own_store_of(const struct subject *subject)
{
    return subject->file->kernel ? store_of(subject->file->kernel)
                                 : attribute_of(subject, ATTRIBUTE_STORE);
}

static bool print_json(const struct details *details, struct error *err)
{
    const struct metadata *metadata = &details->metadata;
    bool loaded = details->is_loaded;
    json_t *object = resources_file_json(details->subject.file);
    json_put_text(&object, "state", state_of(&details->subject));
    json_put_text(&object, "store", own_store_of(&details->subject));
    json_t *hidden = json_array(), *points = json_array();
    for (size_t i = 0; i < details->hidden.list.count; i++)
        json_push(&hidden, json_text(store_of(details->hidden.list.items[i])));
    json_put(&object, "hides", hidden);
    json_put(&object, "size",
             loaded ? json_integer((json_int_t)details->subject.loaded.object.size) : json_null());
    json_put_string(&object, "md5", loaded ? details->md5.text : NULL);
    json_put_string(&object, "codec",
                    loaded && details->subject.file->kernel
                        ? codec_name(details->subject.loaded.blob.codec)
                        : NULL);
    json_put(&object, "bundled", json_boolean(metadata->bundled));
    json_put_string(&object, "target", metadata->target[0] ? metadata->target : NULL);
    json_put(&object, "code_object_version",
             metadata->version ? json_integer(metadata->version) : json_null());
    for (size_t i = 0; i < metadata->entry_points.count; i++) {
        const struct entry_point *point = metadata->entry_points.items[i];
        json_t *item = json_object();
        json_put_string(&item, "name", point->name);
        resources_put(&item, point->resources);
        json_put_string(&item, "occupancy_limit", point->limit);
        json_push(&points, item);
    }
    json_put(&object, "entry_points", points);
    json_put_string(&object, "problem",
                    error_has_reason(&details->problem) ? error_message(&details->problem).text
                                                        : NULL);
    return json_print(object, err);
}

static void add_field(struct grid *grid, const char *title, struct span value)
{
    grid_text(grid, COLOUR_BOLD, span_of(title));
    grid_text(grid, value.data ? COLOUR_NONE : COLOUR_DIM, value.data ? value : span_of("unknown"));
}

/* In a shell's quotes, because leading and doubled spaces are part of the key. */
static void quote(struct buffer *out, struct span text)
{
    buffer_add_text(out, "'");
    for (struct span rest = text; rest.data;) {
        buffer_add(out, span_split(&rest, '\''));
        buffer_add_text(out, rest.data ? "'\\''" : "'");
    }
}

static void add_object_fields(struct grid *grid, const struct details *details)
{
    const struct metadata *metadata = &details->metadata;
    char text[128];
    snprintf(text, sizeof text, "%zu bytes, stored as %zu (%s)",
             details->subject.loaded.object.size, details->subject.loaded.blob.bytes.size,
             codec_name(details->subject.loaded.blob.codec));
    if (!details->subject.file->kernel)
        text[strcspn(text, ",")] = '\0';
    add_field(grid, "size", span_of(text));
    add_field(grid, "md5", span_of(details->md5.text));
    if (metadata->target[0])
        add_field(grid, "target", span_of(metadata->target));
    snprintf(text, sizeof text, "version %u%s", metadata->version,
             metadata->bundled ? ", in an offload bundle" : "");
    if (metadata->version)
        add_field(grid, "code object", span_of(text));
}

static bool print_fields(const struct details *details, struct error *err)
{
    static const struct column columns[] = {{NULL, false}, {NULL, false}};
    AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
    const struct tree_file *file = details->subject.file;
    AUTO_BUFFER struct buffer args = {0};
    quote(&args, file->args);
    add_field(&grid, "path", span_of(file->path));
    add_field(&grid, "arch", span_of(file->arch));
    if (state_of(&details->subject).data) {
        add_field(&grid, "name", file->name);
        add_field(&grid, "args", file->args.data ? buffer_span(&args) : file->args);
        add_field(&grid, "state", state_of(&details->subject));
        add_field(&grid, "store", own_store_of(&details->subject));
    }
    for (size_t i = 0; i < details->hidden.list.count; i++)
        add_field(&grid, "hides", store_of(details->hidden.list.items[i]));
    if (details->is_loaded)
        add_object_fields(&grid, details);
    return buffer_ok(&args, err) && grid_print(&grid, err);
}

static bool print_entry_points(const struct vector *points, struct error *err)
{
    static const struct column columns[] = {RESOURCE_TITLES,
                                            {"WAVE", true},
                                            {"GROUP", true},
                                            {"KERNARG", true},
                                            {"ENTRY POINT", false}};
    AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
    for (size_t i = 0; i < points->count; i++) {
        const struct entry_point *point = points->items[i];
        resources_add_cells(&grid, point->resources, RESOURCE_KERNARG + 1);
        grid_text(&grid, COLOUR_NONE, span_of(point->name));
    }
    return !points->count || (output_write(span_of("\n"), err) && grid_print(&grid, err));
}

static bool print_occupancy(const struct vector *points, struct error *err)
{
    static const struct column columns[] = {
        {"OCCUPANCY", true}, {"LIMITED BY", false}, {"ENTRY POINT", false}};
    AUTO_GRID struct grid grid = {.columns = columns, .count = COUNT_OF(columns)};
    for (size_t i = 0; i < points->count; i++) {
        const struct entry_point *point = points->items[i];
        if (!point->limit)
            continue;
        grid_number(&grid, COLOUR_NONE, (uint64_t)point->resources[RESOURCE_OCCUPANCY]);
        grid_text(&grid, COLOUR_NONE, span_of(point->limit));
        grid_text(&grid, COLOUR_NONE, span_of(point->name));
    }
    return !grid.filled || (output_write(span_of("\n"), err) && grid_print(&grid, err));
}

static int info(const struct call *call, struct error *err)
{
    AUTO(details_free) struct details details = {0};
    struct subject *subject = &details.subject;
    int status = subject_open(subject, call, err);
    if (status ||
        (subject->file->kernel &&
         !query_beneath(subject->files.catalog, subject->file->kernel, &details.hidden, err)))
        return status ? status : EXIT_FAILURE;
    gather(&details);
    const struct vector *points = &details.metadata.entry_points;
    if (call_option(call, "json")
            ? !print_json(&details, err)
            : !print_fields(&details, err) || !print_entry_points(points, err) ||
                  !print_occupancy(points, err))
        return EXIT_FAILURE;
    *err = details.problem;
    return err->code ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command info_command = {
    .name = "info",
    .summary = "Show a kernel's key, target and entry points",
    .usage = "SOURCE PATH [--json]",
    .details = "PATH is a path in the tree, with or without a mount point before it, or a glob\n"
               "that matches one file. The columns are those of 'kdb ls -l', then the wavefront\n"
               "size, the largest workgroup, and the bytes of kernel arguments.\n"
               "Occupancy is in waves on each SIMD.\n"
               "A code object's file may stand alone, in the place of SOURCE and PATH.\n",
    .example = "  kdb info gfx942.kdb 'naive_conv.cpp.cef1*'\n",
    .options = {{"json", NULL, "print a JSON object", 0}},
    .min_operands = 1,
    .max_operands = 2,
    .function = info,
};
