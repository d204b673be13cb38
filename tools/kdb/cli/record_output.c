#include "kdb/cli/record_output.h"

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/output.h"
#include "miopen/model.h"
#include "tuning/carry.h"
#include "tuning/edit.h"

char *record_output_suffix(const char *given, struct error *err)
{
    if (tuning_is_suffix(given))
        return allocated(strdup(given), err);
    bool is_auto = strcmp(given, "auto") == 0;
    if (!is_auto && access(given, F_OK) != 0)
        return fail_null(err, EINVAL,
                         "option '--carry-to' takes a libMIOpen.so, 'auto', or the middle of a "
                         "file's name, such as HIP.3_4_0_; '%s' is none of them",
                         given);
    AUTO(model_free) struct model model = {0};
    if (!model_ask(&(struct model_query){.library = is_auto ? NULL : given}, &model, err))
        return NULL;
    if (model.library && model.tuning_suffix)
        return STEAL(model.tuning_suffix);
    return fail_null_at(err, EINVAL, model.library,
                        "%s" REMEDY
                        "give --carry-to the middle of a file's name, such as HIP.3_4_0_",
                        model.library ? "cannot tell its version" : "found no libMIOpen.so");
}

static bool is_for_arch(const struct record_output *output, const struct tuning_file *file)
{
    struct target target;
    return !output->arch ||
           (target_from_file_name(file->name, &target) && strcmp(target.arch, output->arch) == 0);
}

static bool copy_file(struct tuning_set *to, const struct tuning_file *file, const char *name,
                      struct error *err)
{
    const struct tuning_file *like =
        tuning_set_add(to, name, file->parts.kind, file->parts.sqlite, err);
    for (size_t i = 0; like && i < file->records.count; i++)
        for (const struct tuning_record *at = file->records.items[i]; at; at = at->next)
            if (!tuning_put(to, like, at, err))
                return false;
    return like != NULL;
}

/* Both results borrow from `set`. */
static bool sort_out(const struct record_output *output, const struct tuning_set *set,
                     struct tuning_set *own, struct tuning_set *carried, struct error *err)
{
    size_t formless = 0, files_left = 0;
    for (size_t i = 0; i < set->files.count; i++) {
        const struct tuning_file *file = set->files.items[i];
        if (!is_for_arch(output, file))
            continue;
        if (!output->suffix || span_is(file->parts.suffix, output->suffix)) {
            if (!copy_file(own, file, output->only_name ? output->only_name : file->name, err))
                return false;
        } else if (file->parts.kind != TUNING_FIND || !file->parts.user) {
            files_left++;
        } else if (!tuning_carry(file, output->suffix, carried, &formless, err)) {
            return false;
        }
    }
    if (files_left)
        log_info("left out %zu file%s: only the records of a user's find file, under MIOpen's name "
                 "for it, are carried",
                 files_left, plural(files_left));
    if (formless)
        log_warning("left out %zu record%s in a form that so old a MIOpen cannot read", formless,
                    plural(formless));
    for (size_t i = 0; i < carried->files.count; i++)
        if (!tuning_set_add(own, ((struct tuning_file *)carried->files.items[i])->name, TUNING_FIND,
                            false, err))
            return false;
    return true;
}

/* What is in the directory already is one more machine's. What a version found itself stays. */
static bool combine(const struct tuning_directory *directory, struct tuning_set *own,
                    const struct tuning_set *carried, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set present = {0};
    for (size_t i = 0; i < own->files.count; i++)
        if (!tuning_read_locked(&present, directory,
                                ((struct tuning_file *)own->files.items[i])->name,
                                (struct tuning_listener){0}, err))
            return false;
    if (!tuning_set_merge(own, &present, err))
        return false;
    for (struct tuning_walk at = {.set = carried}; tuning_next(&at);)
        if (!tuning_lookup(tuning_set_find(own, at.file->name), at.record->key) &&
            !tuning_put(own, at.file, at.record, err))
            return false;
    return true;
}

static bool has_rival(void *context, const struct tuning_file *file,
                      const struct tuning_record *record, const struct tuning_record *rival)
{
    (void)context, (void)file, (void)record;
    return rival != NULL;
}

static bool write_file(const struct tuning_directory *directory, const char *shown,
                       struct tuning_file *file, struct buffer *lines, struct error *err)
{
    struct tuning_edit edit = {file->name, file, REPAIR_ALL, .drops = has_rival};
    AUTO_FREE char *path = allocated(path_join(shown, file->name), err);
    tuning_sort(file);
    if (!path || !tuning_edit(directory, &edit, err))
        return false;
    if (edit.set_aside)
        log_info("%s: moved %zu bad line%s to %s.set-aside", path, edit.set_aside,
                 plural(edit.set_aside), file->name);
    output_add(lines, COLOUR_NONE, span_of(path));
    buffer_printf(lines, ": %zu record%s\n", edit.total, plural(edit.total));
    return true;
}

bool record_output_write(const struct record_output *output, struct tuning_set *set,
                         size_t *written, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set own = {0}, carried = {0};
    AUTO(model_free) struct model model = {0};
    AUTO_FREE char *path = path_absolute(output->directory);
    if (!path)
        return fail_on_path(err, output->directory);
    if (!model_ask(&(struct model_query){0}, &model, err))
        return false;
    const struct tuning_directory directory = {
        path, strcmp(path, model.tuning) == 0 ? model.tuning_spelling : path, model.temporary};
    if (!sort_out(output, set, &own, &carried, err) || !combine(&directory, &own, &carried, err))
        return false;
    /* Printing may raise SIGPIPE, so it comes last. */
    AUTO_BUFFER struct buffer lines = {0};
    for (; *written < own.files.count; ++*written)
        if (!write_file(&directory, output->directory, own.files.items[*written], &lines, err))
            return false;
    return buffer_ok(&lines, err) && output_write(buffer_span(&lines), err);
}
