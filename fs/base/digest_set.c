#include "base/digest_set.h"

#include <fcntl.h>
#include <sys/stat.h>

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint64_t));
}

static size_t sort(struct marks *marks)
{
    size_t count = marks->values.size / sizeof(uint64_t);
    if (count && !marks->sorted)
        qsort(marks->values.data, count, sizeof(uint64_t), compare);
    marks->sorted = true;
    return count;
}

void marks_free(struct marks *marks)
{
    buffer_free(&marks->values);
}

void marks_add(struct marks *marks, uint64_t value)
{
    buffer_add(&marks->values, (struct span){(const char *)&value, sizeof value});
    marks->sorted = false;
}

bool marks_has(struct marks *marks, uint64_t value)
{
    size_t count = sort(marks);
    return count && bsearch(&value, marks->values.data, count, sizeof value, compare);
}

bool marks_equal(struct marks *a, struct marks *b)
{
    return sort(a) == sort(b) && !a->values.failed && !b->values.failed &&
           span_equal(buffer_span(&a->values), buffer_span(&b->values));
}

void marks_load(struct marks *marks, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        buffer_read_at(&marks->values, fd, 0, (size_t)status.st_size);
    marks->sorted = false;
}

void marks_save(struct marks *marks, const char *path)
{
    size_t size = sort(marks) * sizeof(uint64_t);
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd >= 0 && size && write(fd, marks->values.data, size) != (ssize_t)size)
        unlink(path);
}
