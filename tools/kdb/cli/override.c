#include "kdb/cli/override.h"

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/output.h"
#include "object/replacement.h"
#include "source/folder.h"
#include "source/own_cache.h"
#include "source/suggest.h"

bool override_read_cu(const struct call *call, unsigned *cu, struct error *err)
{
    const char *text = call_option(call, "cu");
    uint64_t count = 0;
    if (text && (!text_number(span_of(text), 10, CU_MAX, &count) || !count))
        return fail(err, EINVAL, "--cu %s: give the GPU's compute units, from 1 to %d", text,
                    CU_MAX);
    *cu = (unsigned)count;
    return true;
}

bool override_add_system(struct source_spec *spec, const char *userdb, struct error *err)
{
    AUTO(model_free) struct model model = {0};
    AUTO(own_cache_free) struct own_cache cache = {0};
    if (!own_cache_may_be(userdb))
        return true;
    return model_ask(&(struct model_query){0}, &model, err) &&
           own_cache_find(userdb, &model, false, &cache, err) &&
           (!cache.directory || !model.system || access(model.system, R_OK | X_OK) != 0 ||
            source_spec_add(spec, SOURCE_PATH, model.system, err));
}

static bool could_be_userdb(const struct source_part *part)
{
    struct error ignored;
    struct stat status;
    if (part->kind != SOURCE_PATH || stat(part->path, &status) != 0 || !S_ISDIR(status.st_mode))
        return part->kind == SOURCE_PATH && folder_is_user_database(part->path);
    AUTO(folder_free) struct folder folder = {.path = path_absolute(part->path)};
    return folder.path && folder_refresh(&folder, &ignored) &&
           (!folder.has_system_store || folder_is_user_database(folder.stores.items[0]));
}

/* NULL, with no reason in `err`, leaves it to `auto`. */
static char *choose_userdb(const struct source_spec *spec, const char *given, struct error *err)
{
    refuse(err, 0);
    if (!given && spec->parts[0].kind == SOURCE_AUTO)
        return NULL;
    for (size_t i = 0; !given && i < spec->count; i++)
        given = could_be_userdb(&spec->parts[i]) ? spec->parts[i].path : NULL;
    AUTO(model_free) struct model model = {0};
    if (!given && !model_ask(&(struct model_query){0}, &model, err))
        return NULL;
    return allocated(path_absolute(given ? given : model.cache), err);
}

bool override_open(struct files *files, const struct call *call, unsigned cu, struct error *err)
{
    AUTO_SOURCE_SPEC struct source_spec spec = {0};
    files->source = call->operands[0];
    if (!suggest_source(&spec, files->source, err))
        return false;
    AUTO_FREE char *userdb = choose_userdb(&spec, call_option(call, "userdb"), err);
    if (!userdb ? error_has_reason(err)
                : spec.parts[0].kind != SOURCE_AUTO && !override_add_system(&spec, userdb, err))
        return false;
    const struct catalog_config config = {
        .spec = &spec, .userdb = userdb, .cu = cu, .follow_miopen = true};
    return files_open_config(files, config, QUERY_FILES, err);
}

const struct tree_file *override_find(const struct files *files, const char *typed,
                                      struct error *err)
{
    const struct tree_file *file = files_find(files, typed, err);
    if (file && kernel_state(file->kernel) == ROW_FOREIGN)
        return fail_null_at(err, EROFS, file->path,
                            "only MIOpen's kernels can be changed, and this is in %s",
                            kernel_origin(file->kernel).path);
    return file;
}

/* The bytes that it is to stand in for, if there are any that can be read. */
static void load_original(struct catalog *catalog, const struct new_kernel *kernel,
                          struct loaded_kernel *loaded)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_KERNELS struct kernels kernels = {0};
    struct error ignored;
    key_path(NULL, &(struct store_key){.name = kernel->name, .args = kernel->args}, kernel->arch,
             false, &path);
    struct kernel *top = path.failed ? NULL : query_path(catalog, path.data, &kernels, &ignored);
    struct kernel *original = top ? query_original(catalog, top, &kernels, &ignored) : NULL;
    if (original)
        (void)kernel_load(catalog, original, loaded, &ignored);
}

bool override_put(struct catalog *catalog, struct new_kernel *kernel, const char *label,
                  const struct call *call, struct error *err)
{
    AUTO(loaded_kernel_free) struct loaded_kernel original = {0};
    load_original(catalog, kernel, &original);
    struct span object = buffer_span(&kernel->object),
                beneath = {original.object.data, original.object.size};
    if (!replacement_check(object, beneath, kernel->arch, err)) {
        error_at(err, label);
        if (err->code != ENOEXEC || !call_option(call, "force")) {
            error_remedy(err, "nothing was stored, which --force would do");
            return false;
        }
        /* The catalog warns of those itself. */
        if (object_flaw(object, kernel->arch, &(struct gpu_name){0}) == FLAW_NONE)
            log_warning("%s: %s; it is live as asked", label, err->reason);
    }
    kernel->durable = kernel->check = kernel->by_hand = true;
    if (!catalog_put(catalog, kernel, err)) {
        if (!error_has_reason(err))
            error_at(err, call->operands[0]);
        return false;
    }
    struct target named;
    AUTO_FREE char *given = path_absolute(call->operands[0]);
    bool is_settled = (target_from_file_name(kernel->store.data, &named) && named.cu) ||
                      (given && strcmp(given, kernel->store.data) == 0);
    log_info("stored in %s%s", kernel->store.data,
             is_settled ? "" : "; give --cu N for a name that MIOpen reads");
    AUTO_BUFFER struct buffer line = {0};
    output_add(&line, COLOUR_NONE, buffer_span(&kernel->path));
    return output_line(&line, err) && output_flush(err);
}
