#include "kdb/cli/subject.h"

#include "base/log.h"
#include "base/path.h"
#include "object/bundle.h"
#include "object/elf_file.h"
#include "object/object.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#define READ_SIZE MIB

void subject_free(struct subject *subject)
{
    loaded_kernel_free(&subject->loaded);
    for (size_t i = 0; i < ATTRIBUTES; i++)
        buffer_free(&subject->attributes[i]);
    files_close(&subject->files);
}

bool subject_read_file(const char *path, size_t limit, struct buffer *bytes, struct error *err)
{
    AUTO_CLOSE int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_on_path(err, path);
    /* The size of a pipe is known only at its end. */
    for (ssize_t got = 1; got;) {
        if (status.st_size > (off_t)limit || bytes->size > limit)
            return fail_at(err, EFBIG, path, "larger than the limit of %zu MiB", limit / MIB);
        char *end = allocated(buffer_reserve(bytes, READ_SIZE), err);
        if (!end)
            return false;
        got = read(fd, end, READ_SIZE);
        if (got < 0)
            return fail_on_path(err, path);
        buffer_resize(bytes, bytes->size + (size_t)got);
    }
    return true;
}

bool subject_is_code(const char *path)
{
    struct stat status;
    AUTO_BUFFER struct buffer head = {0};
    struct elf_file elf;
    AUTO_CLOSE int fd =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY) : -1;
    return fd >= 0 && buffer_read_at(&head, fd, 0, sizeof(Elf64_Ehdr)) &&
           (object_is_bundle(buffer_span(&head)) ||
            (elf_file_open(buffer_span(&head), &elf) == OBJECT_ELF && elf.machine == EM_AMDGPU));
}

static struct span read_attribute(struct subject *subject, const char *path,
                                  enum attribute attribute)
{
    struct buffer *value = &subject->attributes[attribute];
    char *room = buffer_reserve(value, XATTR_SIZE_MAX);
    ssize_t size = room ? getxattr(path, attribute_name(attribute), room, XATTR_SIZE_MAX) : -1;
    if (size < 0)
        buffer_free(value);
    else
        buffer_resize(value, (size_t)size);
    return (struct span){value->data, value->size};
}

/* It is at <arch>/<directory>/<file>. */
static void read_arch(struct subject *subject, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    char *slash = NULL;
    for (int i = 0; real && i < 3 && (slash = strrchr(real, '/')); i++)
        *slash = '\0';
    if (slash && target_is_arch(span_of(slash + 1)))
        snprintf(subject->arch, sizeof subject->arch, "%s", slash + 1);
}

bool subject_read_key(struct subject *subject, const char *path)
{
    subject->alone = (struct tree_file){path, subject->arch,
                                        .name = read_attribute(subject, path, ATTRIBUTE_NAME),
                                        .args = read_attribute(subject, path, ATTRIBUTE_ARGS)};
    subject->file = &subject->alone;
    read_arch(subject, path);
    return subject->alone.name.data && subject->alone.args.data && subject->arch[0];
}

bool subject_open_alone(struct subject *subject, const char *path, struct error *err)
{
    if (!subject_read_file(path, OBJECT_MAX, &subject->loaded.object, err))
        return false;
    (void)subject_read_key(subject, path);
    (void)read_attribute(subject, path, ATTRIBUTE_STATE);
    (void)read_attribute(subject, path, ATTRIBUTE_STORE);
    struct span object = buffer_span(&subject->loaded.object);
    if (!subject->arch[0] || !object_suits(object, subject->arch))
        snprintf(subject->arch, sizeof subject->arch, "%s", object_gpu(object).text);
    return true;
}

void subject_tell_of_others(const struct subject *subject)
{
    struct error ignored;
    AUTO_BUNDLE struct bundle bundle = {0};
    struct bundle_entry entry;
    struct span object = buffer_span(&subject->loaded.object);
    if (!subject->alone.name.data && object_is_bundle(object) &&
        bundle_open(&bundle, object, &ignored) && bundle_next(&bundle, &entry) &&
        bundle_next(&bundle, &entry))
        log_info("%s: a bundle of several targets, of which this is %s; as a SOURCE, it has a PATH "
                 "for each",
                 subject->file->path, subject->arch);
}

static bool open_and_tell(struct subject *subject, const char *path, struct error *err)
{
    if (!subject_open_alone(subject, path, err))
        return false;
    subject_tell_of_others(subject);
    return true;
}

int subject_open(struct subject *subject, const struct call *call, struct error *err)
{
    const char *first = call->operands[0];
    if (call->count > 1)
        return files_open(&subject->files, first, err) &&
                       (subject->file = files_find(&subject->files, call->operands[1], err))
                   ? EXIT_SUCCESS
                   : EXIT_FAILURE;
    struct stat status;
    bool exists = stat(first, &status) == 0;
    if (subject_is_code(first) || strcmp(first, "-") == 0 || (exists && S_ISFIFO(status.st_mode)) ||
        path_has_extension(first, ".co") || path_has_extension(first, ".hsaco"))
        return open_and_tell(subject, first, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    error_set(err, EINVAL, NULL, "missing an argument");
    if (exists)
        error_remedy(err, "give the PATH of a kernel in it, as 'kdb ls' lists them");
    return EXIT_WRONG_CALL;
}

bool subject_load(struct subject *subject, struct error *err)
{
    return !subject->file->kernel ||
           kernel_load(subject->files.catalog, subject->file->kernel, &subject->loaded, err);
}
