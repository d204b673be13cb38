#include "share/records.h"

#include "base/digest.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "tuning/bundle.h"
#include "tuning/problem.h"

#include <fcntl.h>

#define PATTERN "[!.]*" BUNDLE_EXTENSION

void shared_records_free(struct shared_records *records)
{
    tuning_set_free(&records->set);
    withdrawals_free(&records->withdrawn);
    vector_free_items(&records->names);
    vector_free_items(&records->skipped);
}

/* `dir->fd` is -1 if it is missing. */
static bool open_directory(struct share_dir *dir, const char *identity, struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(identity, SHARE_RECORDS_DIRECTORY), err);
    return path && (share_dir_open(dir, path, err) || err->code == ENOENT || err->code == ENOTDIR);
}

static void add_entry(struct buffer *entry, const struct tuning_file *file, struct span key)
{
    buffer_printf(entry, "%.*s/", SPAN_BRIEF(file->parts.gpu));
    buffer_add(entry, key);
}

bool share_records_is_withdrawn(const struct shared_records *records,
                                const struct tuning_file *file, struct span key)
{
    AUTO_BUFFER struct buffer entry = {0};
    if (records->withdrawn.paths.count)
        add_entry(&entry, file, key);
    return entry.size && withdrawals_have(&records->withdrawn, entry.data);
}

static bool read_file(const struct share_dir *dir, const char *name, struct tuning_set *set,
                      struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(dir->path, name), err);
    AUTO_CLOSE int fd = openat(dir->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return path && (fd < 0 ? fail_errno_at(err, path, "cannot read it")
                           : tuning_bundle_read(set, fd, path, err));
}

static bool add_file(const struct share_dir *dir, const char *name, struct shared_records *records,
                     bool *gone, struct error *err)
{
    AUTO_TUNING_SET struct tuning_set one = {0};
    if (read_file(dir, name, &one, err))
        return tuning_set_merge(&records->set, &one, err) &&
               vector_adopt(&records->names, strdup(name), err);
    /* A compaction has taken it. On a network that can also show as a file that ends early. */
    struct stat status;
    if (err->code == ENOENT || err->code == ESTALE ||
        (fstatat(dir->fd, name, &status, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT))
        return *gone = true;
    return err->code != ENOMEM &&
           vector_adopt(&records->skipped, strdup(error_message(err).text), err);
}

static uint64_t digest_of_name(const char *name)
{
    return digest_of(span_of(name), 0);
}

/* A file that has gone since the listing has a successor in the next. */
static bool read_files(const struct share_dir *dir, struct digest_set *seen,
                       struct shared_records *records, struct error *err)
{
    AUTO(digest_set_free) struct digest_set tried = {0};
    bool gone = true;
    for (int listing = 0; gone && listing < DIRLIST_TRIES; listing++) {
        AUTO(vector_free_items) struct vector names = {0};
        AUTO(digest_set_free) struct digest_set fresh = {0};
        struct stat status;
        if (!dirlist_read_stable(dir->fd, dir->path, PATTERN, DIRLIST_TRIES, &names, &status, err))
            return false;
        gone = false;
        for (size_t i = 0; i < names.count; i++) {
            uint64_t digest = digest_of_name(names.items[i]);
            if (digest_set_has(&tried, digest) || (seen && digest_set_has(seen, digest)))
                continue;
            digest_set_add(&fresh, digest);
            if (!add_file(dir, names.items[i], records, &gone, err))
                return false;
        }
        digest_set_merge(&tried, &fresh);
    }
    return true;
}

static bool drop_withdrawn(struct shared_records *records, struct error *err)
{
    if (!records->withdrawn.paths.count)
        return true;
    AUTO_TUNING_SET struct tuning_set kept = {0};
    for (struct tuning_walk at = {.set = &records->set}; tuning_next(&at);) {
        if (share_records_is_withdrawn(records, at.file, at.record->key))
            records->dropped++;
        else if (!tuning_put(&kept, at.file, at.record, err))
            return false;
    }
    kept.texts = records->set.texts;
    records->set.texts = (struct vector){0};
    tuning_set_free(&records->set);
    records->set = kept;
    kept = (struct tuning_set){0};
    return true;
}

/* The list comes last: a record is listed as withdrawn before it leaves the files. */
static bool read_all(const struct share_dir *dir, struct digest_set *seen,
                     struct shared_records *records, struct error *err)
{
    return dir->fd < 0 ||
           (read_files(dir, seen, records, err) &&
            withdrawals_read(&records->withdrawn, dir, err) && drop_withdrawn(records, err));
}

bool share_records_read(const char *identity, struct digest_set *seen,
                        struct shared_records *records, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    if (!open_directory(&dir, identity, err) || !read_all(&dir, seen, records, err))
        return false;
    for (size_t i = 0; seen && i < records->names.count; i++)
        digest_set_add(seen, digest_of_name(records->names.items[i]));
    return true;
}

/* Returns the new file's path. */
static char *write_file(const struct share_dir *dir, struct tuning_set *set, const char *folded,
                        struct error *err)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_FREE char *path = share_dir_name(dir, folded, BUNDLE_EXTENSION, err);
    if (!path || !tuning_bundle_print(set, &bytes, err) ||
        !share_dir_write(dir, path, buffer_span(&bytes), true, err))
        return NULL;
    share_dir_touch(dir);
    return STEAL(path);
}

static bool is_news(const struct shared_records *shared, const struct tuning_file *file,
                    const struct tuning_record *record)
{
    const struct tuning_record *rival =
        tuning_rival(tuning_set_find(&shared->set, file->name), record);
    return (!rival || (file->parts.kind == TUNING_FIND && tuning_wins(record, rival))) &&
           !share_records_is_withdrawn(shared, file, record->key);
}

/* A find line goes with its parameters if either is new. */
static bool choose_line(const struct shared_records *shared, const struct tuning_file *find,
                        struct tuning_file *perf, const struct tuning_record *line,
                        struct tuning_set *chosen, struct error *err)
{
    const struct tuning_record *first = tuning_parameters(perf, line->key);
    if (first && share_records_is_withdrawn(shared, perf, first->key))
        first = NULL;
    bool wanted = is_news(shared, find, line);
    for (const struct tuning_record *at = first; at && !wanted; at = at->next)
        wanted = is_news(shared, perf, at) && !share_records_is_withdrawn(shared, find, line->key);
    for (const struct tuning_record *at = first; at && wanted; at = at->next)
        if (!tuning_put(chosen, perf, at, err))
            return false;
    return !wanted || tuning_put(chosen, find, line, err);
}

static bool choose(const struct shared_records *shared, const struct tuning_set *own,
                   struct tuning_set *chosen, struct error *err)
{
    for (struct tuning_walk at = {.set = own}; tuning_next(&at);) {
        struct tuning_file *partner = tuning_set_partner(own, at.file);
        if (at.file->parts.kind == TUNING_FIND
                ? !choose_line(shared, at.file, partner, at.record, chosen, err)
                : is_news(shared, at.file, at.record) &&
                      !tuning_put(chosen, at.file, at.record, err))
            return false;
    }
    return true;
}

static bool names_entry(const char *typed, const char *entry)
{
    const char *slash = strchr(entry, '/');
    return strcmp(typed, entry) == 0 || (slash && strcmp(typed, slash + 1) == 0);
}

/* A find line's parameters go with it: they may be what is wrong. */
static bool withdraw(const struct share_dir *dir, const struct tuning_file *file, struct span key,
                     const char *entry, struct error *err)
{
    struct problem problem;
    AUTO_BUFFER struct buffer parameters = {0};
    if (file->parts.kind == TUNING_FIND && problem_from_find_key(key, &problem)) {
        add_entry(&parameters, file, span_of(""));
        problem_perf_key(&problem, &parameters);
        if (!buffer_ok(&parameters, err) || !withdrawals_add(dir, parameters.data, err))
            return false;
    }
    if (!withdrawals_add(dir, entry, err))
        return false;
    log_info("%s: withdrew %s", dir->path, entry);
    return true;
}

bool share_records_withdraw(const char *identity, const char *typed, bool *found, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(shared_records_free) struct shared_records records = {0};
    if (!open_directory(&dir, identity, err) || !read_all(&dir, NULL, &records, err))
        return false;
    for (size_t i = 0; i < records.withdrawn.paths.count; i++)
        *found |= names_entry(typed, records.withdrawn.paths.items[i]);
    struct span key = span_of(path_base(typed));
    for (size_t i = 0; i < records.set.files.count; i++) {
        struct tuning_file *file = records.set.files.items[i];
        AUTO_BUFFER struct buffer entry = {0};
        add_entry(&entry, file, key);
        if (!buffer_ok(&entry, err))
            return false;
        if (!names_entry(typed, entry.data) || !tuning_lookup(file, key))
            continue;
        if (!withdraw(&dir, file, key, entry.data, err))
            return false;
        *found = true;
    }
    return true;
}

/* If it is gone, another compaction has read it back. */
static bool write_folded(const struct share_dir *dir, struct tuning_set *set, struct error *err)
{
    AUTO_FREE char *path = write_file(dir, set, "all", err);
    AUTO_TUNING_SET struct tuning_set again = {0};
    if (!path)
        return false;
    if (read_file(dir, path_base(path), &again, err) ||
        (unlinkat(dir->fd, path_base(path), 0) != 0 && (errno == ENOENT || errno == ESTALE)))
        return true;
    error_remedy(err, "the old files stay");
    return false;
}

bool share_records_fold(const char *identity, struct fold_result *result, size_t *files,
                        struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(shared_records_free) struct shared_records records = {0};
    if (!open_directory(&dir, identity, err) || (dir.fd >= 0 && !share_dir_sweep(&dir, err)) ||
        !read_all(&dir, NULL, &records, err))
        return false;
    for (size_t i = 0; i < records.skipped.count; i++)
        log_warning("%s; skipped, and left in place", (const char *)records.skipped.items[i]);
    *files = records.names.count;
    if (records.names.count < 2 && !records.dropped)
        return true;
    size_t count = tuning_count(&records.set);
    if (count && !write_folded(&dir, &records.set, err))
        return false;
    for (size_t i = 0; i < records.names.count; i++)
        if (unlinkat(dir.fd, records.names.items[i], 0) != 0 && errno != ENOENT && errno != ESTALE)
            return fail_errno_at(err, dir.path, "cannot delete %s, though its records are folded",
                                 (const char *)records.names.items[i]);
    share_dir_touch(&dir);
    *result = (struct fold_result){records.names.count, count > 0, count, records.dropped};
    return directory_sync_at(dir.fd) || fail_errno_at(err, dir.path, "cannot sync");
}

static bool fold_in_turn(const char *identity, const char *own, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(vector_free_items) struct vector names = {0};
    struct fold_result result;
    size_t index;
    if (!open_directory(&dir, identity, err) ||
        !dirlist_read(dir.fd, dir.path, PATTERN, &names, err))
        return false;
    if (!share_dir_elects(&names, own, &index))
        return true;
    struct stat status;
    for (size_t i = 0; dir.is_sticky && i < names.count; i++)
        if (!share_dir_may_delete(&dir, names.items[i], &status))
            return true;
    return share_records_fold(identity, &result, &index, err);
}

bool share_records_publish(const char *identity, const struct tuning_set *own, bool may_fold,
                           size_t *published, struct error *err)
{
    AUTO(shared_records_free) struct shared_records shared = {0};
    AUTO_TUNING_SET struct tuning_set chosen = {0};
    if (!share_records_read(identity, NULL, &shared, err) || !choose(&shared, own, &chosen, err))
        return false;
    if (!chosen.files.count)
        return true;
    AUTO_SHARE_DIR(above);
    AUTO_SHARE_DIR(dir);
    AUTO_FREE char *directory = allocated(path_join(identity, SHARE_RECORDS_DIRECTORY), err);
    AUTO_FREE char *path =
        directory && share_dir_make(&above, identity, err) && share_dir_make(&dir, directory, err)
            ? write_file(&dir, &chosen, NULL, err)
            : NULL;
    *published += path ? tuning_count(&chosen) : 0;
    return path && (!may_fold || fold_in_turn(identity, path_base(path), err));
}
