#include "base/digest_set.h"

#include "base/directory.h"
#include "base/io.h"
#include "base/path.h"
#include "base/tmpfile.h"

#include <fcntl.h>
#include <sys/stat.h>

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint64_t));
}

static size_t sort(struct digest_set *set)
{
    size_t count = set->values.size / sizeof(uint64_t);
    if (count && !set->sorted)
        qsort(set->values.data, count, sizeof(uint64_t), compare);
    set->sorted = true;
    return count;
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
    buffer_add(&set->values, buffer_span(&other->values));
    set->sorted = false;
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

void digest_set_save(struct digest_set *set, const char *path)
{
    struct error ignored;
    AUTO_FREE char *parent = path_directory(path);
    AUTO_CLOSE int directory = parent ? directory_open(parent, false, &ignored) : -1;
    AUTO_TMPFILE(file);
    sort(set);
    if (!tmpfile_open(&file, directory, ".", file_rights_inherited(directory)) ||
        !io_write(file.fd, buffer_span(&set->values)) || !tmpfile_commit(&file, path_base(path)))
        unlinkat(directory, path_base(path), 0);
}
