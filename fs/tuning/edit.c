#include "tuning/edit.h"

#include "base/directory.h"
#include "base/dirlist.h"
#include "base/io.h"
#include "base/owner.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/stamp.h"
#include "base/text.h"
#include "base/tmpfile.h"
#include "store/formats/perf_db.h"

#include <fcntl.h>

/* MIOpen rewrites a file as this, unlinks the old one, and only then renames. */
#define REWRITE_SUFFIX ".temp"

static bool is_planted(int directory, const char *name)
{
    struct stat above, status;
    return fstat(directory, &above) == 0 && (above.st_mode & S_ISVTX) &&
           fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_uid != geteuid() && status.st_uid != above.st_uid;
}

static bool is_listed(const struct vector *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return false;
}

bool tuning_list(const struct tuning_directory *directory, struct vector *names, struct error *err)
{
    AUTO(vector_free_items) struct vector all = {0};
    AUTO_CLOSE int fd = safe_open(directory->path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || fail_on_path(err, directory->path);
    if (!dirlist_read(fd, directory->path, "*db*", &all, err))
        return false;
    for (size_t i = 0; i < all.count && names->count < TUNING_FILES_MAX; i++) {
        char *name = all.items[i];
        if (span_ends(span_of(name), REWRITE_SUFFIX))
            name[strlen(name) - strlen(REWRITE_SUFFIX)] = '\0';
        if (tuning_name_is_users(name) && !is_planted(fd, name) && !is_listed(names, name) &&
            !vector_adopt(names, strdup(name), err))
            return false;
    }
    return true;
}

bool tuning_read_locked(struct tuning_set *set, const struct tuning_directory *directory,
                        const char *name, struct tuning_listener listener, struct error *err)
{
    AUTO_TUNING_LOCK(lock);
    AUTO_FREE char *path = allocated(path_join(directory->path, name), err);
    if (!path)
        return false;
    tuning_lock(&lock, directory, name, false, err);
    return tuning_read(set, path, listener, err) || err->code == ENOENT;
}

struct editing {
    struct tuning_edit *edit;
    const char *path;
    struct stamp before; /* zeroed if the file was missing */
    struct tuning_set old;
    struct buffer faults; /* `struct tuning_fault` */
    struct tuning_set result, added, removed;
    struct tuning_file *file; /* of `result` */
};

static void editing_free(struct editing *editing)
{
    buffer_free(&editing->faults);
    tuning_set_free(&editing->removed);
    tuning_set_free(&editing->added);
    tuning_set_free(&editing->result);
    tuning_set_free(&editing->old);
}

static void keep_fault(void *context, const struct tuning_fault *fault)
{
    buffer_add(&((struct editing *)context)->faults,
               (struct span){(const char *)fault, sizeof *fault});
}

static const struct tuning_fault *fault_at(const struct editing *editing, size_t index)
{
    return index < editing->faults.size / sizeof(struct tuning_fault)
               ? (const struct tuning_fault *)(const void *)editing->faults.data + index
               : NULL;
}

static bool combine(struct editing *editing, const struct tuning_file *like, struct error *err)
{
    const struct tuning_edit *edit = editing->edit;
    editing->file =
        tuning_set_add(&editing->result, edit->name, like->parts.kind, like->parts.sqlite, err);
    if (!editing->file)
        return false;
    for (struct tuning_walk at = {.set = &editing->old}; tuning_next(&at);) {
        const struct tuning_record *rival = tuning_rival(edit->incoming, at.record);
        bool goes = edit->drops && !(rival && span_equal(rival->value, at.record->value)) &&
                    edit->drops(edit->context, at.file, at.record, rival);
        if (!tuning_put(goes ? &editing->removed : &editing->result, editing->file, at.record, err))
            return false;
    }
    for (size_t i = 0; edit->incoming && i < edit->incoming->records.count; i++)
        for (struct tuning_record *at = edit->incoming->records.items[i]; at; at = at->next)
            if (!tuning_rival(editing->file, at) &&
                !(tuning_put(&editing->result, editing->file, at, err) &&
                  tuning_put(&editing->added, editing->file, at, err)))
                return false;
    return true;
}

static bool needs_repair(const struct editing *editing)
{
    enum tuning_repair repair = editing->edit->repair;
    const struct tuning_fault *fault;
    for (size_t i = 0; repair != REPAIR_NONE && (fault = fault_at(editing, i)); i++)
        if (repair == REPAIR_ALL || fault->effect == LINE_FAILS)
            return true;
    /* MIOpen aborts when its chmod fails. */
    return repair == REPAIR_HARMFUL && editing->before.mode && geteuid() != 0 &&
           editing->before.owner != geteuid();
}

/* MIOpen may have written it so, and would search again without it. */
static bool stays(const struct editing *editing, const struct tuning_fault *fault)
{
    return editing->edit->repair != REPAIR_ALL && fault->key.data && fault->effect != LINE_FAILS &&
           !tuning_lookup(editing->file, fault->key);
}

static bool append_aside(int directory, const char *name, struct span lines)
{
    AUTO_FREE char *aside = text_format("%s.set-aside", name);
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    AUTO_CLOSE int fd = aside ? openat(directory, aside, flags, 0666) : -1;
    return fd >= 0 && io_write(fd, lines) && fsync(fd) == 0;
}

static bool replace(const struct editing *editing, struct span text, struct span aside,
                    struct error *err)
{
    struct stat status;
    AUTO_FREE char *real = resolve_path(editing->path, FOR_WRITING, &status, err);
    AUTO_FREE char *parent = real ? allocated(path_directory(real), err) : NULL;
    AUTO_CLOSE int directory = parent ? directory_open(parent, true, err) : -1;
    if (directory < 0)
        return false;
    const struct file_rights rights = {.mode = status.st_mode ? (status.st_mode & 0777) | 0600 : 0};
    AUTO_ACTING(acting);
    AUTO_TMPFILE(file);
    if (!act_as_owner_of(&acting, directory) || !tmpfile_open(&file, directory, ".", rights) ||
        !io_write(file.fd, text) || fsync(file.fd) != 0 ||
        (aside.size && !append_aside(directory, path_base(real), aside)))
        return fail_errno_at(err, editing->path, "cannot write it");
    /* A MIOpen with another TMPDIR, or another spelling of the directory, has another lock. */
    struct stamp now = {0};
    stamp_take(editing->path, &now);
    if (!stamp_equal(&now, &editing->before))
        return fail_at(err, EBUSY, editing->path, "another program is writing it");
    return tmpfile_commit(&file, path_base(real)) ||
           fail_errno_at(err, editing->path, "cannot write it");
}

static bool write_text(struct editing *editing, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0}, aside = {0};
    tuning_print(editing->file, &text);
    const struct tuning_fault *fault;
    for (size_t i = 0; (fault = fault_at(editing, i)); i++) {
        if (fault->is_kept)
            continue;
        struct buffer *out = stays(editing, fault) ? &text : &aside;
        buffer_add(out, fault->text);
        buffer_add_text(out, "\n");
        editing->edit->set_aside += out == &aside;
    }
    return buffer_ok(&text, err) && buffer_ok(&aside, err) &&
           replace(editing, buffer_span(&text), buffer_span(&aside), err);
}

static void add_changes(struct buffer *changes, const struct tuning_set *set, bool adds)
{
    for (struct tuning_walk at = {.set = set}; tuning_next(&at);) {
        const struct perf_change change = {at.record->key, at.record->solver,
                                           adds ? at.record->value : (struct span){0}};
        buffer_add(changes, (struct span){(const char *)&change, sizeof change});
    }
}

static bool write_database(const struct editing *editing, const char *directory, struct error *err)
{
    AUTO_BUFFER struct buffer changes = {0};
    add_changes(&changes, &editing->removed, false);
    add_changes(&changes, &editing->added, true);
    return buffer_ok(&changes, err) && directory_make(directory, err) &&
           perf_db_change(editing->path, (const void *)changes.data,
                          changes.size / sizeof(struct perf_change), err);
}

static bool stamp(const struct tuning_directory *directory, const char *name, bool changed,
                  struct error *err)
{
    AUTO_CLOSE int fd = directory_open(directory->path, false, err);
    return fd >= 0 && (!(changed || tuning_stamp_is_ahead(fd, name)) || tuning_stamp(fd, name) ||
                       fail_errno_at(err, directory->path, "cannot write %s.time", name));
}

static bool is_database(const struct tuning_edit *edit)
{
    struct tuning_name name;
    return edit->incoming ? edit->incoming->parts.sqlite
                          : tuning_name_parse(edit->name, &name) && name.sqlite;
}

bool tuning_edit(const struct tuning_directory *directory, struct tuning_edit *edit,
                 struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(directory->path, edit->name), err);
    AUTO_TUNING_LOCK(lock);
    AUTO(editing_free) struct editing editing = {edit, .path = path};
    if (!path)
        return false;
    if (!is_database(edit) &&
        !tuning_lock(&lock, directory, edit->name, edit->job_may_start, err)) {
        error_at(err, path);
        return false;
    }
    if (stamp_take(path, &editing.before) &&
        !tuning_read(&editing.old, path, (struct tuning_listener){keep_fault, &editing}, err))
        return false;
    const struct tuning_file *like = tuning_set_find(&editing.old, edit->name);
    if (like && edit->incoming && like->parts.kind != edit->incoming->parts.kind)
        return fail_at(err, EEXIST, path, "it holds records of another kind");
    like = like ? like : edit->incoming;
    if (!like)
        return true;
    if (!buffer_ok(&editing.faults, err) || !combine(&editing, like, err))
        return false;
    edit->total = tuning_count(&editing.result);
    bool sqlite = like->parts.sqlite;
    bool changes = editing.added.files.count || editing.removed.files.count ||
                   (!sqlite && needs_repair(&editing));
    if (changes &&
        !(sqlite ? write_database(&editing, directory->path, err) : write_text(&editing, err)))
        return false;
    for (struct tuning_walk at = {.set = &editing.added}; tuning_next(&at); edit->added++)
        if (edit->on_added)
            edit->on_added(edit->context, at.file, at.record);
    return !lock.in_use || !(changes || (edit->repair == REPAIR_HARMFUL && editing.before.mode)) ||
           stamp(directory, edit->name, changes, err);
}
