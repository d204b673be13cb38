#include "kdb/cli/resource_diff.h"

#include <inttypes.h>

/* An entry point on each side, or NULL. */
struct match {
    const struct entry_point *old, *new;
    size_t next_old, next_new;
};

void resource_diff_free(struct resource_diff *diff)
{
    metadata_free(&diff->old);
    metadata_free(&diff->new);
}

bool resource_diff_read(struct resource_diff *diff, struct span old, struct span new,
                        const char *arch)
{
    struct error ignored;
    if (!metadata_read(old, arch, &diff->old, &ignored) ||
        !metadata_read(new, arch, &diff->new, &ignored))
        return false;
    vector_sort(&diff->old.entry_points, entry_point_order);
    vector_sort(&diff->new.entry_points, entry_point_order);
    return true;
}

static bool next_change(const struct resource_diff *diff, struct match *match)
{
    const struct vector *old = &diff->old.entry_points, *new = &diff->new.entry_points;
    while (true) {
        const struct entry_point *a =
            match->next_old < old->count ? old->items[match->next_old] : NULL;
        const struct entry_point *b =
            match->next_new < new->count ? new->items[match->next_new] : NULL;
        if (!a && !b)
            return false;
        int order = a && b ? entry_point_order(a, b) : a ? -1 : 1;
        *match = (struct match){order <= 0 ? a : NULL, order >= 0 ? b : NULL,
                                match->next_old + (order <= 0), match->next_new + (order >= 0)};
        if (order || memcmp(a->resources, b->resources, sizeof a->resources) != 0)
            return true;
    }
}

static void add_figure(int64_t figure, struct buffer *out)
{
    if (figure == RESOURCE_UNKNOWN)
        buffer_add_text(out, "-");
    else
        buffer_printf(out, "%" PRId64, figure);
}

static void add_changes(const struct match *match, struct buffer *out)
{
    const int64_t *old = match->old->resources, *new = match->new->resources;
    const char *separator = "";
    for (enum resource i = 0; i < RESOURCES; i++) {
        /* Where there are no AGPRs, the two counts of VGPRs are one. */
        if (old[i] == new[i] || (i == RESOURCE_ARCH_VGPRS && old[i] == old[RESOURCE_VGPRS] &&
                                 new[i] == new[RESOURCE_VGPRS]))
            continue;
        buffer_printf(out, "%s%s ", separator, resources_key(i));
        add_figure(old[i], out);
        buffer_add_text(out, " -> ");
        add_figure(new[i], out);
        separator = ", ";
    }
}

size_t resource_diff_describe(const struct resource_diff *diff, struct buffer *out)
{
    size_t count = 0;
    for (struct match match = {0}; next_change(diff, &match); count++) {
        buffer_add_text(out, "    ");
        output_add(out, COLOUR_NONE, span_of((match.old ? match.old : match.new)->name));
        buffer_printf(out, ": %s", !match.old ? "a new entry point" : !match.new ? "is gone" : "");
        if (match.old && match.new)
            add_changes(&match, out);
        buffer_add_text(out, "\n");
    }
    return count;
}

static json_t *figures_of(const struct entry_point *point)
{
    json_t *object = point ? json_object() : json_null();
    if (point)
        resources_put(&object, point->resources);
    return object;
}

json_t *resource_diff_json(const struct resource_diff *diff)
{
    json_t *array = json_array();
    for (struct match match = {0}; next_change(diff, &match);) {
        json_t *object = json_object();
        json_put_string(&object, "name", (match.old ? match.old : match.new)->name);
        json_put(&object, "old", figures_of(match.old));
        json_put(&object, "new", figures_of(match.new));
        json_push(&array, object);
    }
    return array;
}
