#include "kdb/cli/record_diff.h"

static const struct tuning_record *either(const struct record_change *change)
{
    return change->new ? change->new : change->old;
}

static int by_path(const void *left, const void *right)
{
    const struct record_change *a = left, *b = right;
    int order = strcmp(a->file->name, b->file->name);
    order = order ? order : span_compare(either(a)->key, either(b)->key);
    return order ? order : span_compare(either(a)->solver, either(b)->solver);
}

static struct tuning_file *counterpart(const struct tuning_set *own, const struct tuning_file *file,
                                       const struct tuning_set *other)
{
    struct tuning_file *found = own->files.count == 1 && other->files.count == 1
                                    ? other->files.items[0]
                                    : tuning_set_find(other, file->name);
    return found && found->parts.kind == file->parts.kind ? found : NULL;
}

static bool add(struct vector *changes, struct record_change change, struct error *err)
{
    struct record_change *copy = malloc(sizeof *copy);
    if (copy)
        *copy = change;
    return vector_adopt(changes, copy, err);
}

bool record_diff(struct tuning_set *old, struct tuning_set *new, struct vector *changes,
                 size_t *same, struct error *err)
{
    for (struct tuning_walk at = {.set = new}; tuning_next(&at);) {
        const struct tuning_record *before =
            tuning_rival(counterpart(new, at.file, old), at.record);
        if (before && span_equal(before->value, at.record->value))
            ++*same;
        else if (!add(changes, (struct record_change){at.file, before, at.record}, err))
            return false;
    }
    for (struct tuning_walk at = {.set = old}; tuning_next(&at);)
        if (!tuning_rival(counterpart(old, at.file, new), at.record) &&
            !add(changes, (struct record_change){at.file, at.record, NULL}, err))
            return false;
    vector_sort(changes, by_path);
    return true;
}

void record_change_path(const struct record_change *change, struct buffer *out)
{
    buffer_printf(out, "%s/", change->file->name);
    buffer_add(out, either(change)->key);
    if (change->file->parts.kind == TUNING_FIND)
        return;
    buffer_add_text(out, "/");
    buffer_add(out, either(change)->solver);
}

static json_t *side_to_json(const struct tuning_record *record)
{
    if (!record)
        return json_null();
    json_t *object = json_object();
    json_put_text(&object, "solver", record->solver);
    json_put_text(&object, "value", record->value);
    return object;
}

void record_change_put(json_t **object, const struct record_change *change)
{
    AUTO_BUFFER struct buffer path = {0};
    record_change_path(change, &path);
    json_put_text(object, "path", buffer_span(&path));
    /* A kernel has these. */
    json_put(object, "arch", json_null());
    json_put(object, "name", json_null());
    json_put(object, "args", json_null());
    json_put_string(object, "file", change->file->name);
    json_put_text(object, "key", either(change)->key);
    json_put(object, "old", side_to_json(change->old));
    json_put(object, "new", side_to_json(change->new));
}
