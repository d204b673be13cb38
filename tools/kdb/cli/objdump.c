#include "kdb/cli/objdump.h"

#include "base/executable.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "base/vector.h"
#include "kdb/cli/output.h"
#include "object/metadata.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define PROGRAM "llvm-objdump"
#define COMPLAINTS_MAX 4096

/* Adds "<directory>/<name><tail>" for `prefix` itself, then its versions from the highest down. */
static bool add_versions(struct vector *candidates, const char *directory, const char *prefix,
                         const char *tail, struct error *err)
{
    if (!vector_adopt(candidates, text_format("%s/%s%s", directory, prefix, tail), err))
        return false;
    struct dirent **names = NULL;
    bool added = true;
    for (int i = scandir(directory, &names, NULL, versionsort); i > 0; i--) {
        const char *name = names[i - 1]->d_name;
        if (added && span_starts(span_of(name), prefix) && name[strlen(prefix)])
            added = vector_adopt(candidates, text_format("%s/%s%s", directory, name, tail), err);
        free(names[i - 1]);
    }
    free(names);
    return added;
}

static bool list_candidates(struct vector *candidates, struct error *err)
{
    static const char *const tails[] = {"/llvm/bin/" PROGRAM, "/lib/llvm/bin/" PROGRAM};
    const char *rocm = getenv("ROCM_PATH"), *path = getenv("PATH");
    for (size_t i = 0; rocm && *rocm && i < COUNT_OF(tails); i++)
        if (!vector_adopt(candidates, text_format("%s%s", rocm, tails[i]), err))
            return false;
    for (size_t i = 0; i < COUNT_OF(tails); i++)
        if (!add_versions(candidates, "/opt", "rocm", tails[i], err))
            return false;
    for (struct span rest = span_of(path ? path : "/usr/local/bin:/usr/bin"); rest.data;) {
        struct span part = span_split(&rest, ':');
        AUTO_FREE char *directory = allocated(strndup(part.data, part.size), err);
        if (!directory || (part.size && !add_versions(candidates, directory, PROGRAM, "", err)))
            return false;
    }
    return true;
}

/* `descriptors` are as for executable_start. `option` may be NULL. */
static bool start(const char *program, const char *gpu, const char *option, const int *descriptors,
                  pid_t *child, struct error *err)
{
    /* One that does not know the processor aborts, which is no reason for a core file. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGCHLD, SIG_DFL);
    AUTO_FREE char *mcpu = allocated(text_format("--mcpu=%s", gpu), err);
    if (!mcpu)
        return false;
    const char *words[] = {program, "--disassemble", mcpu, "-", option, NULL};
    *child =
        lseek(descriptors[0], 0, SEEK_SET) == 0 ? executable_start(words, NULL, descriptors) : -1;
    return *child >= 0 || fail_on_path(err, program);
}

/* Whether it exited with 0. Appends the start of what it wrote to `complaints_fd`. */
static bool finish(pid_t child, int complaints_fd, struct buffer *complaints)
{
    bool succeeded = executable_wait(child);
    return buffer_read_at(complaints, complaints_fd, 0, COMPLAINTS_MAX) && succeeded;
}

/* Some go on with another processor after a warning, and print nonsense. */
static bool knows(const char *program, const char *gpu, int elf_fd)
{
    AUTO_CLOSE int errors = memfd_create("complaints", MFD_CLOEXEC);
    AUTO_BUFFER struct buffer complaints = {0};
    struct error ignored;
    pid_t child;
    return start(program, gpu, "--stop-address=1", (int[]){elf_fd, -1, errors, -1}, &child,
                 &ignored) &&
           finish(child, errors, &complaints) &&
           !strstr(buffer_span(&complaints).data, "not a recognized processor");
}

/* The first that knows `gpu`. The caller frees it. */
static char *find_objdump(const char *gpu, int elf_fd, struct error *err)
{
    AUTO(vector_free_items) struct vector candidates = {0};
    AUTO_BUFFER struct buffer tried = {0};
    if (!list_candidates(&candidates, err))
        return NULL;
    for (size_t i = 0; i < candidates.count; i++) {
        AUTO_FREE char *program = executable_find(candidates.items[i]);
        if (!program)
            continue;
        if (knows(program, gpu, elf_fd))
            return STEAL(program);
        buffer_printf(&tried, "%s%s", tried.size ? ", " : "", program);
    }
    if (tried.size)
        error_set(err, ENOENT, NULL, "no " PROGRAM " here knows %s (tried %.1024s)", gpu,
                  tried.data);
    else
        error_set(err, ENOENT, NULL, "found no " PROGRAM " in ROCM_PATH, /opt/rocm* or PATH");
    error_remedy(err,
                 "install ROCm's rocm-llvm package, or Debian's llvm-19 or a later one that "
                 "knows %s",
                 gpu);
    return NULL;
}

/* Symbols come from the store, so only the tabs pass as they are. Closes `fd`. */
static bool copy_lines(int fd, struct error *err)
{
    FILE *input = fdopen(fd, "r");
    if (!input) {
        close(fd);
        return fail_memory(err);
    }
    AUTO_FREE char *text = NULL;
    AUTO_BUFFER struct buffer line = {0};
    size_t room = 0;
    bool written = true;
    for (ssize_t size; written && (size = getline(&text, &room, input)) > 0;) {
        for (struct span rest = {text, (size_t)size - (text[size - 1] == '\n')}; rest.data;) {
            output_add(&line, COLOUR_NONE, span_split(&rest, '\t'));
            buffer_add_text(&line, rest.data ? "\t" : "");
        }
        written = output_line(&line, err);
    }
    written = written && (feof(input) || fail_errno(err, "reading from " PROGRAM));
    fclose(input);
    return written && output_flush(err);
}

static bool run_objdump(const char *program, const char *gpu, int elf_fd, struct error *err)
{
    AUTO_CLOSE int errors = memfd_create("complaints", MFD_CLOEXEC);
    int ends[2];
    if (errors < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return fail_on_path(err, program);
    pid_t child;
    bool started = start(program, gpu, NULL, (int[]){elf_fd, ends[1], errors, -1}, &child, err);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }
    bool copied = copy_lines(ends[0], err);
    AUTO_BUFFER struct buffer complaints = {0};
    bool succeeded = finish(child, errors, &complaints);
    for (struct span rest = buffer_span(&complaints); copied && rest.size;) {
        struct span line = span_split(&rest, '\n');
        log_info("%.*s", SPAN_BRIEF(line));
    }
    return copied && (succeeded || fail(err, EIO, "%s failed", program));
}

/* The ELF flags say it best, but a processor newer than our table is only in the metadata. */
static bool choose_gpu(struct span elf, const char *arch, struct gpu_name *gpu, struct error *err)
{
    AUTO_METADATA struct metadata metadata = {0};
    if (!metadata_read(elf, arch, &metadata, err) && object_shape(elf) != OBJECT_ELF)
        return false;
    *gpu = object_gpu(elf);
    const char *id = metadata.target[0] ? metadata.target : arch;
    if (!gpu->text[0])
        snprintf(gpu->text, sizeof gpu->text, "%.*s", (int)strcspn(id, ":_"), id);
    return true;
}

bool objdump_disassemble(struct span bytes, const char *arch, struct error *err)
{
    AUTO_BUFFER struct buffer unwrapped = {0};
    if (object_is_bundle(bytes) && !object_unwrap(bytes, arch, &unwrapped, err))
        return false;
    struct span elf = unwrapped.data ? buffer_span(&unwrapped) : bytes;
    struct gpu_name gpu;
    if (!choose_gpu(elf, arch, &gpu, err))
        return false;
    /* A file with no name, so nothing is left behind however this ends. */
    AUTO_CLOSE int fd = memfd_create("code object", MFD_CLOEXEC);
    if (fd < 0 || !io_write(fd, elf))
        return fail_errno(err, "cannot pass it to llvm-objdump");
    AUTO_FREE char *program = find_objdump(gpu.text, fd, err);
    return program && run_objdump(program, gpu.text, fd, err);
}
