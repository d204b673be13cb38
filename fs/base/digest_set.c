#include "base/digest_set.h"

#include "base/directory.h"
#include "base/path.h"
#include "base/tmpfile.h"

#include <fcntl.h>
#include <sys/stat.h>

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t *values_of(const struct digest_set *set)
{
    return (void *)set->values.data;
}

/* Most sets are a sorted file and a few more values, so only those are sorted, and merged in. */
static void sort_values(uint64_t *values, size_t count)
{
    size_t head = 1;
    while (head < count && values[head - 1] <= values[head])
        head++;
    size_t tail = count - head;
    AUTO_FREE uint64_t *rest = tail && tail <= head ? malloc(tail * sizeof *rest) : NULL;
    if (tail && !rest)
        qsort(values, count, sizeof *values, compare);
    if (!rest)
        return;
    qsort(memcpy(rest, values + head, tail * sizeof *rest), tail, sizeof *rest, compare);
    while (tail)
        values[--count] = head && values[head - 1] > rest[tail - 1] ? values[--head] : rest[--tail];
}

static size_t sort(struct digest_set *set)
{
    size_t count = set->values.size / sizeof(uint64_t);
    if (!count || set->sorted)
        return count;
    uint64_t *values = values_of(set);
    size_t last = 0;
    sort_values(values, count);
    for (size_t i = 1; i < count; i++)
        if (values[i] != values[last])
            values[++last] = values[i];
    buffer_resize(&set->values, (last + 1) * sizeof *values);
    set->sorted = true;
    return last + 1;
}

void digest_set_free(struct digest_set *set)
{
    buffer_free(&set->values);
}

void digest_set_add(struct digest_set *set, uint64_t value)
{
    buffer_add(&set->values, (struct span){(const char *)&value, sizeof value});
    set->sorted = false;
}

void digest_set_merge(struct digest_set *set, const struct digest_set *other)
{
    set->sorted = !set->values.size && other->sorted;
    buffer_add(&set->values, buffer_span(&other->values));
}

bool digest_set_is_empty(const struct digest_set *set)
{
    return set->values.size == 0;
}

bool digest_set_has(struct digest_set *set, uint64_t value)
{
    size_t count = sort(set);
    return count && bsearch(&value, set->values.data, count, sizeof value, compare);
}

void digest_set_filter(struct digest_set *set, struct digest_set *other, bool has)
{
    size_t count = sort(set), limit = sort(other), kept = 0;
    uint64_t *values = values_of(set);
    const uint64_t *others = values_of(other);
    for (size_t i = 0, k = 0; i < count; i++) {
        while (k < limit && others[k] < values[i])
            k++;
        if ((k < limit && others[k] == values[i]) == has)
            values[kept++] = values[i];
    }
    if (count)
        buffer_resize(&set->values, kept * sizeof *values);
}

size_t digest_set_count(struct digest_set *set)
{
    return sort(set);
}

const uint64_t *digest_set_values(struct digest_set *set, size_t *count)
{
    *count = sort(set);
    return values_of(set);
}

bool digest_set_equal(struct digest_set *a, struct digest_set *b)
{
    return sort(a) == sort(b) && !a->values.failed && !b->values.failed &&
           span_equal(buffer_span(&a->values), buffer_span(&b->values));
}

void digest_set_load(struct digest_set *set, const char *path)
{
    AUTO_CLOSE int fd = safe_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        buffer_read_at(&set->values, fd, 0, (size_t)status.st_size & ~(sizeof(uint64_t) - 1));
    set->sorted = false;
}

static void write_file(const struct digest_set *set, const char *path)
{
    struct error ignored;
    AUTO_FREE char *parent = path_directory(path);
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &ignored) : -1;
    if (set->values.failed || !tmpfile_write(directory, path_base(path), buffer_span(&set->values)))
        unlinkat(directory, path_base(path), 0);
}

void digest_set_save(struct digest_set *set, const char *path)
{
    sort(set);
    write_file(set, path);
}

/* The tag is the file's last value. It includes the count, since the file is not synced. */
bool digest_set_recall(struct digest_set *set, const char *path, uint64_t tag)
{
    digest_set_load(set, path);
    size_t count = set->values.size / sizeof tag;
    bool holds = count && values_of(set)[count - 1] == tag + count;
    if (count)
        buffer_resize(&set->values, holds ? set->values.size - sizeof tag : 0);
    return holds;
}

void digest_set_keep(struct digest_set *set, const char *path, uint64_t tag)
{
    size_t count = sort(set);
    digest_set_add(set, tag + count + 1);
    write_file(set, path);
    if (set->values.data)
        buffer_resize(&set->values, count * sizeof tag);
}
