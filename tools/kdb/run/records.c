#include "kdb/run/records.h"

#include "base/digest.h"
#include "base/directory.h"
#include "base/filesystem.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "kdb/run/ledger.h"
#include "tuning/edit.h"

#include <fcntl.h>
#include <math.h>

#define ROOM (16 * 1024)

static struct tuning_directory directory_of(const struct run_config *config)
{
    const struct model *model = &config->model;
    return (struct tuning_directory){
        config->tuning, config->tuning_is_ours ? config->tuning : model->tuning_spelling,
        model->temporary};
}

static struct tuning_directory bare_directory(const struct run_config *config)
{
    const struct model *model = &config->model;
    return (struct tuning_directory){model->tuning, model->tuning_spelling, model->temporary};
}

/* MIOpen makes what is missing, so this makes nothing. */
static bool has_room(const char *path)
{
    AUTO_FREE char *nearest = strdup(path);
    while (nearest && access(nearest, F_OK) != 0 && errno == ENOENT && strrchr(nearest, '/'))
        *strrchr(nearest, '/') = '\0';
    AUTO_CLOSE int probe = nearest ? tmpfile_scratch(AT_FDCWD, nearest[0] ? nearest : "/") : -1;
    return probe >= 0 && posix_fallocate(probe, 0, ROOM) == 0;
}

/* MIOpen aborts when it cannot chmod a file that it has written. */
static bool owns_files(const struct run_config *config)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    const struct tuning_directory directory = bare_directory(config);
    tuning_list(&directory, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(directory.path, names.items[i]);
        struct stat status;
        if (path && stat(path, &status) == 0 &&
            (access(path, R_OK | W_OK) != 0 || (geteuid() && status.st_uid != geteuid())))
            return false;
    }
    return true;
}

bool records_may_wander(const struct run_config *config)
{
    return !config->tuning_is_ours && config->model.tuning_spelling[0] != '/';
}

bool records_place(struct run_config *config, bool in_userdb, struct error *err)
{
    const struct model *model = &config->model;
    if (model->tuning_is_given || !in_userdb)
        config->tuning_trouble =
            model->tuning_is_diverted || filesystem_network_kind(model->tuning) ? "is on a network"
            : !has_room(model->tuning) || !owns_files(config) ? "cannot be written"
                                                              : NULL;
    config->tuning_is_ours = config->tuning_trouble || (in_userdb && !model->tuning_is_given);
    if (records_may_wander(config))
        log_warning("MIOPEN_USER_DB_PATH is relative, so kdb neither keeps, shares nor counts the "
                    "records of a process that changes directory; give an absolute path");
    config->tuning = config->tuning_is_ours ? path_join(config->userdb, TUNING_IN_USERDB)
                                            : strdup(model->tuning);
    return allocated(config->tuning, err);
}

struct copying {
    struct ledger *ledger;
    enum origin_of_copy origin;
    const struct shared_records *shared; /* or NULL */
    struct digest_set *passed_on;        /* or NULL: those of the user's that are shared copies */
    struct digest_set added, added_shared;
};

static bool is_passed_on(const struct copying *copying, const struct tuning_file *file,
                         const struct tuning_record *record)
{
    return copying->passed_on && digest_set_has(copying->passed_on, tuning_digest(file, record));
}

/* A copy gives way to what its source has now, and a shared one to the user's too. */
static bool is_outdated(void *context, const struct tuning_file *file,
                        const struct tuning_record *record, const struct tuning_record *rival)
{
    struct copying *copying = context;
    uint64_t digest = tuning_digest(file, record);
    /* Only the shared cache can tell which of two of its records is the later. */
    if (rival && is_passed_on(copying, file, rival) &&
        digest_set_has(&copying->ledger->copies[FROM_SHARED], digest))
        return false;
    return (rival ||
            (copying->shared && share_records_is_withdrawn(copying->shared, file, record->key))) &&
           (digest_set_has(&copying->ledger->copies[FROM_SHARED], digest) ||
            digest_set_has(&copying->ledger->copies[copying->origin], digest));
}

static void note_copy(void *context, const struct tuning_file *file,
                      const struct tuning_record *record)
{
    struct copying *copying = context;
    digest_set_add(is_passed_on(copying, file, record) ? &copying->added_shared : &copying->added,
                   tuning_digest(file, record));
}

/* Parameters come first, so that no find line is there before them. */
static int perf_first(const void *a, const void *b)
{
    struct tuning_name one, other;
    tuning_name_parse(a, &one);
    tuning_name_parse(b, &other);
    return one.kind != other.kind ? (int)other.kind - (int)one.kind : strcmp(a, b);
}

/* Goes on past a file that cannot be changed, and then fails. */
static bool copy_in(struct copying *copying, const struct tuning_set *from, struct tuning_edit how,
                    size_t *added, struct error *err)
{
    const struct tuning_directory directory = directory_of(copying->ledger->config);
    AUTO(vector_free_items) struct vector names = {0};
    if (how.drops && !tuning_list(&directory, &names, err))
        return false;
    for (size_t i = 0; i < from->files.count; i++)
        if (!vector_adopt(&names, strdup(((struct tuning_file *)from->files.items[i])->name), err))
            return false;
    vector_sort(&names, perf_first);
    bool all = true;
    for (size_t i = 0; i < names.count; i++) {
        if (i && strcmp(names.items[i - 1], names.items[i]) == 0)
            continue;
        struct tuning_edit edit = how;
        struct error later;
        edit.name = names.items[i];
        edit.incoming = tuning_set_find(from, edit.name);
        edit.job_may_start = true;
        edit.on_added = note_copy;
        edit.context = copying;
        all &= tuning_edit(&directory, &edit, all ? err : &later);
        *added += edit.added;
        if (edit.set_aside)
            log_warning("%s/%s: moved %zu bad line%s to %s.set-aside", directory.path, edit.name,
                        edit.set_aside, plural(edit.set_aside), edit.name);
    }
    ledger_add(copying->ledger, copying->origin, &copying->added);
    ledger_add(copying->ledger, FROM_SHARED, &copying->added_shared);
    return all;
}

/* Goes on past a file that cannot be read, and then fails. */
static bool read_directory(const struct tuning_directory *directory, struct tuning_set *set,
                           struct tuning_listener listener, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    bool all = tuning_list(directory, &names, err);
    for (size_t i = 0; i < names.count; i++) {
        struct error later;
        all &= tuning_read_locked(set, directory, names.items[i], listener, all ? err : &later);
    }
    return all;
}

static void count_bogus(void *count, const struct tuning_fault *fault)
{
    *(size_t *)count += fault->effect == LINE_BOGUS;
}

/* What `kdb merge --carry-to` has left for this library in the userdb of an earlier one. */
static bool read_carried(const struct run_config *config, struct tuning_set *set, struct error *err)
{
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_TUNING_SET struct tuning_set carried = {0};
    AUTO_FREE char *path = allocated(path_join(config->enclosing, TUNING_IN_USERDB), err);
    const struct tuning_directory directory = {path, path, config->model.temporary};
    bool read = path && tuning_list(&directory, &names, err);
    for (size_t i = 0; read && i < names.count; i++)
        read = !strstr(names.items[i], config->model.tuning_suffix) ||
               tuning_read_locked(&carried, &directory, names.items[i], (struct tuning_listener){0},
                                  err);
    return read && tuning_set_merge(set, &carried, err);
}

void records_prepare(const struct run_config *config)
{
    if (!config->tuning_is_ours)
        return;
    struct error err;
    AUTO_TUNING_SET struct tuning_set users = {0};
    AUTO_LEDGER(ledger, config);
    const struct tuning_directory bare = bare_directory(config);
    size_t bogus = 0;
    if ((strcmp(bare.path, config->tuning) != 0 &&
         !read_directory(&bare, &users, (struct tuning_listener){count_bogus, &bogus}, &err)) ||
        (config->enclosing && config->model.tuning_suffix && !read_carried(config, &users, &err)))
        log_warning("%s; the job starts without those records", error_message(&err).text);
    if (bogus && access(config->tuning, F_OK) != 0)
        log_info("%s: left out %zu record%s with a time that no solver took, so the job searches "
                 "those again; 'kdb verify' names them",
                 bare.path, bogus, plural(bogus));
    AUTO(digest_set_free) struct digest_set passed_on = {0};
    ledger_read_shared(bare.path, &passed_on);
    size_t added = 0;
    if (!ledger_open(&ledger, &err) ||
        !copy_in(&(struct copying){&ledger, FROM_USER, .passed_on = &passed_on}, &users,
                 (struct tuning_edit){.repair = REPAIR_HARMFUL, .drops = is_outdated}, &added,
                 &err))
        log_warning("%s; the job may search again for what it has found before",
                    error_message(&err).text);
}

bool records_take(const struct run_config *config, const struct shared_records *shared,
                  bool at_start, size_t *taken, struct error *err)
{
    AUTO_LEDGER(ledger, config);
    if (!shared->set.files.count && !(at_start && shared->withdrawn.paths.count))
        return true;
    return ledger_open(&ledger, err) &&
           copy_in(&(struct copying){&ledger, FROM_SHARED, .shared = shared}, &shared->set,
                   (struct tuning_edit){.drops = at_start ? is_outdated : NULL}, taken, err);
}

static bool is_librarys(const struct run_config *config, const char *name)
{
    struct tuning_name parts;
    const char *suffix = config->library ? config->model.tuning_suffix : NULL;
    tuning_name_parse(name, &parts);
    return !suffix || !parts.suffix.data || span_is(parts.suffix, suffix);
}

bool records_read_own(const struct run_config *config, struct tuning_set *set,
                      struct digest_set *digests, struct error *err)
{
    const struct tuning_directory directory = directory_of(config);
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_LEDGER(ledger, config);
    if (!tuning_list(&directory, &names, err) || (names.count && !ledger_open(&ledger, err)))
        return false;
    /* A file that cannot be read has had its warning, and keeps no other from being shared. */
    for (size_t i = 0; i < names.count; i++)
        if (is_librarys(config, names.items[i]) &&
            !tuning_read_locked(set, &directory, names.items[i], (struct tuning_listener){0},
                                err) &&
            err->code == ENOMEM)
            return false;
    for (struct tuning_walk at = {.set = set}; tuning_next(&at);)
        if (!digest_set_has(&ledger.copies[FROM_SHARED], tuning_digest(at.file, at.record)))
            digest_set_add(digests, tuning_digest(at.file, at.record));
    return true;
}

/* MIOpen writes a time of 0 now and then, and that was a search too. */
static void keep_unusable(void *context, const struct tuning_fault *fault)
{
    struct error ignored;
    const struct tuning_record record = {
        fault->key, .value = span_skip(fault->text, fault->key.size + 1), .time = INFINITY};
    if (fault->effect == LINE_BOGUS || fault->effect == LINE_FOREIGN)
        tuning_put(context, fault->file, &record, &ignored);
}

/* Every line that MIOpen could have written. Opens the ledger unless there is no file. */
static bool read_lines(struct ledger *ledger, struct tuning_set *set)
{
    struct error err;
    const struct tuning_directory directory = directory_of(ledger->config);
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_TUNING_SET struct tuning_set unusable = {0};
    if (tuning_list(&directory, &names, &err) && !names.count)
        return true;
    /* After a signal, counting without the lock is better than not counting. */
    ledger_open(ledger, &err);
    bool read =
        read_directory(&directory, set, (struct tuning_listener){keep_unusable, &unusable}, &err);
    /* What is no tuning file at all gains no record either. */
    read |= !read && err.code == EINVAL;
    for (struct tuning_walk at = {.set = &unusable}; tuning_next(&at);)
        read &= tuning_put(set, at.file, at.record, &err);
    return read;
}

bool records_census(const struct run_config *config, struct digest_set *lines)
{
    AUTO_LEDGER(ledger, config);
    AUTO_TUNING_SET struct tuning_set set = {0};
    bool read = read_lines(&ledger, &set);
    for (struct tuning_walk at = {.set = &set}; tuning_next(&at);)
        digest_set_add(lines, tuning_digest(at.file, at.record));
    /* Forgets the copies that are gone. */
    for (enum origin_of_copy origin = 0; read && origin < ORIGINS; origin++) {
        AUTO(digest_set_free) struct digest_set left = {0};
        for (struct tuning_walk at = {.set = &set}; tuning_next(&at);)
            if (digest_set_has(&ledger.copies[origin], tuning_digest(at.file, at.record)))
                digest_set_add(&left, tuning_digest(at.file, at.record));
        if (!digest_set_equal(&left, &ledger.copies[origin]))
            ledger_save(&ledger, origin, &left);
    }
    return read;
}

void searches_free(struct searches *searches)
{
    tuning_set_free(&searches->found);
    tuning_set_free(&searches->all);
}

bool records_find_searches(const struct run_config *config, struct digest_set *before,
                           struct searches *searches)
{
    struct error err;
    AUTO_LEDGER(ledger, config);
    AUTO(digest_set_free) struct digest_set covered = {0};
    bool read = read_lines(&ledger, &searches->all);
    /* Find lines first: parameters that were tuned along with one are the same search. */
    for (enum tuning_kind kind = TUNING_FIND; kind <= TUNING_PERF; kind++) {
        for (struct tuning_walk at = {.set = &searches->all}; tuning_next(&at);) {
            uint64_t digest = tuning_digest(at.file, at.record);
            const struct tuning_record *first = tuning_lookup(at.file, at.record->key);
            if (at.file->parts.kind != kind || digest_set_has(before, digest) ||
                digest_set_has(&ledger.copies[FROM_USER], digest) ||
                digest_set_has(&ledger.copies[FROM_SHARED], digest) ||
                (kind == TUNING_PERF && digest_set_has(&covered, (uintptr_t)first)) ||
                tuning_lookup(tuning_set_find(&searches->found, at.file->name), at.record->key))
                continue;
            if (kind == TUNING_FIND)
                digest_set_add(&covered,
                               (uintptr_t)tuning_parameters(
                                   tuning_set_partner(&searches->all, at.file), first->key));
            read &= tuning_put(&searches->found, at.file, at.record, &err);
            searches->count++;
        }
    }
    return read;
}
