#include "share/usage.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/directory.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "base/text.h"
#include "base/use.h"
#include "share/share_dir.h"
#include "source/folder.h"

#include <fcntl.h>
#include <inttypes.h>

#define HEADING "kdbfs-use 1\n"
#define EXTENSION ".use"
#define PATTERN "[!.]*" EXTENSION
#define PRUNED "pruned"
#define FILE_MAX (256 * MIB)
#define LISTINGS_MAX 8

static const char *const fact_names[USAGE_FACTS] = {"version", "library", "stores"};

struct use {
    uint64_t digest;
    int64_t time;
};

void usage_free(struct usage *usage)
{
    for (size_t i = 0; i < USAGE_FACTS; i++)
        buffer_free(&usage->facts[i]);
    buffer_free(&usage->uses);
}

uint64_t usage_digest(const struct store_key *key)
{
    return use_digest(key->name.data, key->name.size, key->args.data, key->args.size);
}

void usage_add(struct usage *usage, uint64_t digest, int64_t time)
{
    const struct use use = {digest, time};
    buffer_add(&usage->uses, (struct span){(const char *)&use, sizeof use});
    usage->sorted = false;
}

void usage_merge(struct usage *usage, const struct usage *other)
{
    buffer_add(&usage->uses, buffer_span(&other->uses));
    usage->sorted = false;
    if (!usage->facts[USAGE_STORES].size)
        buffer_add(&usage->facts[USAGE_STORES], buffer_span(&other->facts[USAGE_STORES]));
}

static int by_digest(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    return (a->digest > b->digest) - (a->digest < b->digest);
}

/* Leaves the last use of each, in order. */
static const struct use *sort(struct usage *usage, size_t *count)
{
    struct use *uses = (void *)usage->uses.data;
    *count = usage->uses.size / sizeof *uses;
    if (usage->sorted || !*count)
        return uses;
    qsort(uses, *count, sizeof *uses, by_digest);
    size_t last = 0;
    for (size_t i = 1; i < *count; i++)
        if (uses[i].digest != uses[last].digest)
            uses[++last] = uses[i];
        else if (uses[i].time > uses[last].time)
            uses[last] = uses[i];
    *count = last + 1;
    buffer_resize(&usage->uses, *count * sizeof *uses);
    usage->sorted = true;
    return uses;
}

int64_t usage_time_of(struct usage *usage, uint64_t digest)
{
    size_t count;
    const struct use *uses = sort(usage, &count);
    const struct use *use =
        count ? bsearch(&(struct use){digest, 0}, uses, count, sizeof *uses, by_digest) : NULL;
    return use ? use->time : 0;
}

/* A node whose clock runs ahead must not make a cache immortal. */
static int64_t read_time(struct span text)
{
    uint64_t time, now = (uint64_t)(clock_wall() / SECOND);
    return text_number(text, 10, INT64_MAX, &time) ? (int64_t)(time < now ? time : now) : 0;
}

void usage_parse(struct usage *usage, struct span text)
{
    int64_t time = 0;
    struct span rest = span_starts(text, HEADING) ? text : span_of("");
    /* What follows the last newline may have been cut off. */
    for (struct span value = span_split(&rest, '\n'); rest.data; value = span_split(&rest, '\n')) {
        struct span name = span_split(&value, ' ');
        uint64_t digest;
        if (span_is(name, "time"))
            time = read_time(value);
        if (name.size == 16 && text_number(name, 16, UINT64_MAX, &digest))
            usage_add(usage, digest, read_time(value));
        for (size_t i = 0; i < USAGE_FACTS; i++) {
            if (!span_is(name, fact_names[i]) || time < usage->fact_times[i])
                continue;
            usage->fact_times[i] = time;
            buffer_free(&usage->facts[i]);
            if (!text_decode(&usage->facts[i], value))
                buffer_free(&usage->facts[i]);
        }
    }
    usage->time = time > usage->time ? time : usage->time;
}

static bool write_file(const struct share_dir *dir, struct usage *usage, int64_t since,
                       const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, HEADING "time %" PRId64 "\n", usage->time);
    for (size_t i = 0; i < USAGE_FACTS; i++) {
        if (!usage->facts[i].size)
            continue;
        buffer_printf(&text, "%s ", fact_names[i]);
        text_encode(&text, buffer_span(&usage->facts[i]), "");
        buffer_add_text(&text, "\n");
    }
    size_t count;
    const struct use *uses = sort(usage, &count);
    for (size_t i = 0; i < count; i++)
        if (uses[i].time >= since)
            buffer_printf(&text, "%016" PRIx64 " %" PRId64 "\n", uses[i].digest, uses[i].time);
    /* A fold deletes its inputs, so only that is worth a sync. */
    return buffer_ok(&usage->uses, err) && buffer_ok(&text, err) &&
           share_dir_write(dir, path, buffer_span(&text), path_base(path)[0] == '0', err);
}

/* Sets errno. One of a newer format is left for the kdbfs that knows it. */
static bool read_file(struct usage *usage, const struct share_dir *dir, const char *name)
{
    AUTO_CLOSE int fd = openat(dir->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    errno = EINVAL;
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)FILE_MAX ||
        !buffer_read_at(&text, fd, 0, (size_t)status.st_size))
        return false;
    usage_parse(usage, buffer_span(&text));
    return !span_starts(buffer_span(&text), "kdbfs-use ") ||
           span_starts(buffer_span(&text), HEADING);
}

static bool fold(const struct share_dir *dir, const struct vector *names, int64_t since,
                 struct error *err)
{
    AUTO(usage_free) struct usage all = {0};
    AUTO(vector_free) struct vector read = {0};
    struct stat status;
    for (size_t i = 0; i < names->count; i++)
        if ((!dir->is_sticky || share_dir_may_delete(dir, names->items[i], &status)) &&
            read_file(&all, dir, names->items[i]) && !vector_add(&read, names->items[i], err))
            return false;
    AUTO_FREE char *path = read.count ? share_dir_name(dir, "all", EXTENSION, err) : NULL;
    if (!path || !write_file(dir, &all, since, path, err))
        return !read.count;
    for (size_t i = 0; i < read.count; i++)
        unlinkat(dir->fd, read.items[i], 0);
    return share_dir_sweep(dir, err);
}

bool usage_read(struct usage *usage, const char *cache, struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(cache, USAGE_DIRECTORY), err);
    AUTO_SHARE_DIR(dir);
    if (!path || !share_dir_open(&dir, path, err))
        return err->code == ENOENT || err->code == ENOTDIR;
    bool gone = true;
    for (int listing = 0; gone && listing < LISTINGS_MAX; listing++) {
        AUTO(vector_free_items) struct vector names = {0};
        struct stat status;
        if (!dirlist_read_stable(dir.fd, path, PATTERN, DIRLIST_TRIES, &names, &status, err))
            return false;
        gone = false;
        for (size_t i = 0; i < names.count; i++)
            gone |= !read_file(usage, &dir, names.items[i]) && (errno == ENOENT || errno == ESTALE);
    }
    return buffer_ok(&usage->uses, err);
}

static bool make_directory(struct share_dir *dir, const char *cache, struct error *err)
{
    AUTO_FREE char *path = allocated(path_join(cache, USAGE_DIRECTORY), err);
    if (!path || share_dir_open(dir, path, err) || err->code != ENOENT)
        return dir->fd >= 0;
    free(STEAL(dir->path));
    return share_dir_make(dir, path, err);
}

bool usage_record(struct usage *usage, const char *cache, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(vector_free_items) struct vector names = {0};
    if (!make_directory(&dir, cache, err))
        return err->code == ENOENT;
    AUTO_FREE char *path = share_dir_name(&dir, NULL, EXTENSION, err);
    size_t index;
    return path && write_file(&dir, usage, 0, path, err) &&
           dirlist_read(dir.fd, dir.path, PATTERN, &names, err) &&
           (!share_dir_elects(&names, path_base(path), &index) || fold(&dir, &names, 0, err));
}

bool usage_prune(const char *cache, int64_t since, struct error *err)
{
    AUTO_SHARE_DIR(dir);
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_FREE char *mark =
        make_directory(&dir, cache, err) ? allocated(path_join(dir.path, PRUNED), err) : NULL;
    return mark &&
           (usage_was_pruned(cache) || share_dir_write(&dir, mark, span_of(""), true, err)) &&
           dirlist_read(dir.fd, dir.path, PATTERN, &names, err) && fold(&dir, &names, since, err);
}

bool usage_was_pruned(const char *cache)
{
    AUTO_FREE char *mark = path_join(cache, USAGE_DIRECTORY "/" PRUNED);
    struct stat status;
    return mark && lstat(mark, &status) == 0;
}

void usage_remove(int cache)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd =
        openat(cache, USAGE_DIRECTORY, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    dirlist_read(fd, NULL, PATTERN, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (folder_is_published(names.items[i]))
            unlinkat(fd, names.items[i], 0);
    unlinkat(fd, PRUNED, 0);
    unlinkat(cache, USAGE_DIRECTORY, AT_REMOVEDIR);
}

bool usage_exists(const char *cache)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_FREE char *path = path_join(cache, USAGE_DIRECTORY);
    AUTO_CLOSE int fd = path ? safe_open(path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0) : -1;
    dirlist_read(fd, NULL, "*" PATTERN_HEX64 EXTENSION, &names, &ignored);
    return names.count;
}
