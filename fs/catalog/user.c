#include "catalog/user.h"

#include "base/log.h"
#include "base/path.h"
#include "catalog/internal.h"
#include "store/sqlite/writer.h"

#include <stdio.h>

#define CU_OPTION error_wording("-o cu=N", "--cu N, or MIOPEN_DEVICE_CU")

struct choice {
    struct target target;
    enum cu_origin origin;
    char *path;
};

static void choice_free(struct choice *choice)
{
    free(choice->path);
}

static bool choose(struct catalog *catalog, const char *name, struct choice *choice,
                   struct error *err)
{
    unsigned store_cu = 0;
    choice->target.cu = catalog->cu;
    snprintf(choice->target.arch, ARCH_SIZE, "%s", name);
    {
        GUARD(&catalog->lock);
        const struct entry *entry = entry_find(catalog, catalog->root, name);
        if (entry)
            store_cu = entry_arch(entry)->store_cu;
        if (entry && !catalog->cu)
            choice->target.cu = entry_arch(entry)->reported_cu;
    }
    choice->origin = userdb_choose_cu(catalog->userdb, store_cu, &choice->target);
    choice->path = allocated(userdb_path_for(catalog->userdb, &choice->target), err);
    return choice->path != NULL;
}

struct layer *user_layer_of_file(const struct catalog *catalog, const struct source_file *file)
{
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        struct layer *layer = catalog->user.layers.items[i];
        if (source_is_same_file(file, layer->real, &layer->stamp))
            return layer;
    }
    return NULL;
}

/* `<arch>.ukdb`, which took the writes while no CU count was known. */
static struct layer *layer_without_cu(const struct catalog *catalog, const char *arch)
{
    char name[ARCH_SIZE + sizeof ".ukdb"];
    snprintf(name, sizeof name, "%s.ukdb", arch);
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        struct layer *layer = catalog->user.layers.items[i];
        if (layer->store && !layer->companion && strcmp(path_base(layer->path), name) == 0)
            return layer;
    }
    return NULL;
}

struct layer *user_chosen_layer(const struct catalog *catalog, const char *arch)
{
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        struct layer *layer = catalog->user.layers.items[i];
        if (layer->chosen && strcmp(layer->target.arch, arch) == 0)
            return layer;
    }
    return NULL;
}

/* By the files' names alone, so that the choice holds while they are written and reopened. */
static bool same_names(struct catalog *catalog, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        const struct layer *layer = catalog->user.layers.items[i];
        buffer_printf(&names, "%s:%s:%d\n", layer->path, layer->target.arch, layer->store != NULL);
    }
    struct md5 before = catalog->user_names;
    catalog->user_names = md5_of(buffer_span(&names));
    return buffer_ok(&names, err) && md5_equal(before, catalog->user_names);
}

static bool choose_layers(struct catalog *catalog, struct error *err)
{
    for (size_t i = 0; i < catalog->user.layers.count; i++) {
        struct layer *layer = catalog->user.layers.items[i];
        if (!layer->store || !layer->target.arch[0])
            continue;
        AUTO(choice_free) struct choice choice = {0};
        if (!choose(catalog, layer->target.arch, &choice, err))
            return false;
        const struct layer *best = stack_find(&catalog->user, choice.path);
        if (!best || best->blank)
            best = layer_without_cu(catalog, layer->target.arch);
        layer_choose(catalog, layer, layer == best);
    }
    return true;
}

/* Returns whether a file went. A failure is tried again later, and loses nothing. */
static bool adopt_files_without_cu(struct catalog *catalog)
{
    bool adopted = false;
    for (size_t i = 0; i < catalog->user.layers.count && !catalog->read_only; i++) {
        struct layer *layer = catalog->user.layers.items[i];
        struct layer *old = layer->chosen ? layer_without_cu(catalog, layer->target.arch) : NULL;
        if (!old || old == layer)
            continue;
        struct error err;
        bool may_move = !old->problem && !layer->problem;
        if (may_move && adopt_rows(old, layer, &err)) {
            log_info("moved the rows of %s into %s, which MIOpen opens", old->path, layer->path);
            adopted = true;
        } else if (may_move && store_error_is_damage(&err)) {
            log_warning("cannot move its rows into %s: %s", layer->path, error_message(&err).text);
            layer_set_problem(old, &err);
        }
        GUARD(&catalog->lock);
        old->to_move = !old->problem;
    }
    return adopted;
}

static void record_directory(struct catalog *catalog)
{
    const char *directory = userdb_directory(catalog->userdb);
    GUARD(&catalog->lock);
    if (catalog->user_directory && strcmp(catalog->user_directory, directory) == 0)
        return;
    free(catalog->user_directory);
    catalog->user_directory = strdup(directory);
}

static bool sync_files(struct catalog *catalog, struct error *err)
{
    bool reshaped = false;
    userdb_refresh(catalog->userdb);
    record_directory(catalog);
    if (!stack_sync(catalog, &catalog->user, userdb_files(catalog->userdb), &reshaped, err))
        return false;
    if (reshaped)
        catalog->user_reshaped = true;
    bool renamed = reshaped && !same_names(catalog, err);
    if (!(atomic_exchange(&catalog->must_choose, false) || renamed) || choose_layers(catalog, err))
        return true;
    catalog->must_choose = true;
    return false;
}

bool user_sync(struct catalog *catalog, struct error *err)
{
    if (!catalog->userdb)
        return true;
    if (!sync_files(catalog, err))
        return false;
    if (!adopt_files_without_cu(catalog))
        return true;
    stack_scan(catalog, &catalog->user, true);
    return sync_files(catalog, err);
}

static void warn_of_name(const struct catalog *catalog, const struct choice *choice)
{
    struct target named;
    const char *other = userdb_other_mode(catalog->userdb, choice->target.arch);
    if (other)
        log_layout_warning("writing %s, but in this environment the GPU is %s, so MIOpen reads "
                           "only what is written under that arch; HSA_XNACK decides",
                           choice->path, other);
    if (userdb_only_file(catalog->userdb)) {
        if (!target_from_file_name(choice->path, &named) || !named.cu)
            log_warning("%s: MIOpen opens only <arch><cu>.ukdb, so rename this file to use it",
                        choice->path);
    } else if (choice->origin == CU_GUESSED) {
        log_warning("writing %s: its count of %u CUs is a guess from the system store's name, and "
                    "MIOpen reads the file only if the GPU has as many; set it with %s",
                    choice->path, choice->target.cu, CU_OPTION);
    } else if (choice->origin == CU_NONE) {
        log_layout_warning("writing %s, which MIOpen does not read, because the GPU's CU count is "
                           "unknown; its rows move when MIOpen's own file appears, or with %s",
                           choice->path, CU_OPTION);
    }
}

static bool check_arch(const struct catalog *catalog, const struct layer *layer,
                       const struct choice *choice, struct error *err)
{
    struct target named = layer ? layer->target : (struct target){0};
    if (!named.arch[0] && userdb_only_file(catalog->userdb))
        target_from_file_name(choice->path, &named);
    return !named.arch[0] || strcmp(named.arch, choice->target.arch) == 0 ||
           fail_at(err, EROFS, choice->path,
                   "it is for %s, so %s is read-only" REMEDY "give a directory as userdb",
                   named.arch, choice->target.arch);
}

bool user_may_write(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    const struct layer *layer = user_chosen_layer(catalog, arch->name);
    if (layer && layer->problem && (layer->problem_code == EACCES || layer->problem_code == EROFS))
        return fail(err, layer->problem_code, "not written: %s", layer->problem);
    if (layer || !userdb_only_file(catalog->userdb))
        return true;
    AUTO(choice_free) struct choice choice = {0};
    return choose(catalog, arch->name, &choice, err) &&
           check_arch(catalog, stack_find(&catalog->user, choice.path), &choice, err);
}

/* Gives the file, which exists, its schema if need be. */
static struct layer *prepare_layer(struct catalog *catalog, const struct choice *choice,
                                   struct error *err)
{
    if (!user_sync(catalog, err))
        return NULL;
    /* Only a file that the listing accepts is written: it leaves out links that others planted. */
    struct layer *layer = stack_find(&catalog->user, choice->path);
    if (layer && layer->blank) {
        if (!store_prepare(layer->real, err) || !user_sync(catalog, err))
            return NULL;
        warn_of_name(catalog, choice);
        layer = stack_find(&catalog->user, choice->path);
    }
    if (layer)
        return layer;
    /* The listing leaves out an ordinary file only for lack of memory. */
    struct stat status;
    if (lstat(choice->path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
        return allocated(NULL, err);
    return fail_null_at(err, EIO, choice->path, "cannot be used as the user database");
}

static struct layer *create_layer(struct catalog *catalog, const struct choice *choice,
                                  struct error *err)
{
    if (!userdb_create(choice->path, err))
        return NULL;
    struct layer *layer = prepare_layer(catalog, choice, err);
    /* Whatever the failure was, a removal explains it, and the writer goes on trying. */
    struct stat status;
    if ((!layer || layer->problem) && lstat(choice->path, &status) != 0 && errno == ENOENT)
        return fail_null_at(err, ESTALE, choice->path, "it vanished as it was made");
    return layer;
}

struct layer *user_layer(struct catalog *catalog, const struct arch *arch, struct error *err)
{
    if (!user_sync(catalog, err))
        return NULL;
    struct layer *layer = user_chosen_layer(catalog, arch->name);
    if (!layer || layer == layer_without_cu(catalog, arch->name)) {
        AUTO(choice_free) struct choice choice = {0};
        if (!choose(catalog, arch->name, &choice, err))
            return NULL;
        layer = stack_find(&catalog->user, choice.path);
        if (!check_arch(catalog, layer, &choice, err))
            return NULL;
        if (!layer || layer->blank)
            layer = create_layer(catalog, &choice, err);
        if (!layer)
            return NULL;
    }
    if (layer->problem || !layer->store)
        return fail_null(err, layer->problem_code == ESTALE ? EBUSY : layer->problem_code,
                         "not written: %s", layer->problem ? layer->problem : layer->path);
    /* Rows that are still to be moved here would replace whatever is written now. */
    const struct layer *without_cu = layer_without_cu(catalog, arch->name);
    if (without_cu && without_cu != layer && !without_cu->problem && layer->chosen)
        return fail_null_at(err, EBUSY, without_cu->path, "its rows cannot be moved into %s yet",
                            layer->path);
    if (!layer->target.arch[0])
        snprintf(layer->target.arch, ARCH_SIZE, "%s", arch->name);
    layer_choose(catalog, layer, true);
    return layer;
}
