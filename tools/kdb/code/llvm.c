#include "kdb/code/llvm.h"

#include "base/bounds.h"
#include "base/executable.h"
#include "base/io.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "base/vector.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define PROGRAM "llvm-objdump"
#define COMPLAINTS_MAX (64 * MIB)
#define LINES_LOGGED 30

void llvm_run_free(struct llvm_run *run)
{
    cleanup_close(&run->complaints_fd);
    buffer_free(&run->complaints);
    run->complaints_fd = -1;
}

bool llvm_start(struct llvm_run *run, const char *const *words, struct span input, int output_fd,
                struct error *err)
{
    /* One that does not know the processor aborts, which is no reason for a core file. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGCHLD, SIG_DFL);
    llvm_run_free(run);
    run->complaints_fd = memfd_create("complaints", MFD_CLOEXEC);
    AUTO_CLOSE int input_fd = memfd_create("input", MFD_CLOEXEC);
    bool ready = run->complaints_fd >= 0 && input_fd >= 0 && io_write_at(input_fd, 0, input);
    run->child =
        ready ? executable_start(words, NULL, (int[]){input_fd, output_fd, run->complaints_fd, -1})
              : -1;
    return run->child >= 0 || fail_on_path(err, words[0]);
}

static bool read_back(int fd, size_t limit, struct buffer *out)
{
    off_t size = lseek(fd, 0, SEEK_END);
    return size >= 0 && buffer_read_at(out, fd, 0, (size_t)size < limit ? (size_t)size : limit);
}

bool llvm_finish(struct llvm_run *run, const char *program, struct error *err)
{
    bool succeeded = executable_wait(run->child);
    return (read_back(run->complaints_fd, COMPLAINTS_MAX, &run->complaints) ||
            fail_on_path(err, program)) &&
           (succeeded || fail(err, ENOEXEC, "%s failed", program));
}

bool llvm_call(struct llvm_run *run, const char *const *words, struct span input,
               struct buffer *output, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("output", MFD_CLOEXEC);
    return (fd >= 0 || fail_on_path(err, words[0])) && llvm_start(run, words, input, fd, err) &&
           llvm_finish(run, words[0], err) &&
           (read_back(fd, SIZE_MAX, output) || fail_on_path(err, words[0]));
}

void llvm_log(const struct llvm_run *run)
{
    struct span rest = buffer_span(&run->complaints);
    for (int i = 0; i < LINES_LOGGED && rest.size; i++) {
        struct span line = span_head(span_split(&rest, '\n'), 1000);
        char text[1001];
        for (size_t j = 0; j < line.size; j++)
            text[j] = (char)(line.data[j] == '\t' ? ' ' : line.data[j]);
        log_info("%.*s", (int)line.size, text);
    }
}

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

/* Some go on with another processor after a warning, and print nonsense. */
static bool knows(const char *program, const char *gpu)
{
    /* An ELF header alone: 64 bits, HSA, a shared object, AMDGPU, gfx900. */
    static const char empty[64] = {
        0x7f, 'E', 'L', 'F', 2, 1, 1, 64, [16] = 3, [18] = (char)224, [20] = 1, [48] = 0x2c};
    char mcpu[64];
    snprintf(mcpu, sizeof mcpu, "--mcpu=%s", gpu);
    AUTO_LLVM_RUN(run);
    struct error ignored;
    return llvm_start(&run, (const char *[]){program, "--disassemble", mcpu, "-", NULL},
                      (struct span){empty, sizeof empty}, -1, &ignored) &&
           llvm_finish(&run, program, &ignored) &&
           !span_find(buffer_span(&run.complaints), "not a recognized processor");
}

static char *find_beside(const char *objdump, const char *name)
{
    /* Debian's llvm-objdump-19 is a link into a directory of that version's programs. */
    AUTO_FREE char *real = realpath(objdump, NULL);
    const char *const places[] = {real, objdump};
    char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && !found; i++) {
        if (!places[i] || !span_starts(span_of(path_base(places[i])), PROGRAM))
            continue;
        const char *base = path_base(places[i]);
        AUTO_FREE char *path = text_format("%.*s%s%s", (int)(base - places[i]), places[i], name,
                                           base + strlen(PROGRAM));
        found = path ? executable_find(path) : NULL;
    }
    return found;
}

/* LLVM 18 brought the directive that tells the version. */
static bool find_assembler(struct llvm *llvm)
{
    llvm->linker = find_beside(llvm->objdump, "ld.lld");
    llvm->assembler = find_beside(llvm->objdump, "llvm-mc");
    llvm->is_clang = !llvm->assembler;
    if (llvm->is_clang)
        llvm->assembler = find_beside(llvm->objdump, "clang");
    const char *const mc[] = {llvm->assembler, MC_TARGET_OPTION, NULL};
    const char *const clang[] = {
        llvm->assembler, CLANG_TARGET_OPTION, "-nogpulib", "-xassembler", "-c", "-o-", "-", NULL};
    AUTO_LLVM_RUN(run);
    AUTO_BUFFER struct buffer output = {0};
    struct error ignored;
    return llvm->assembler && llvm->linker &&
           llvm_call(&run, llvm->is_clang ? clang : mc, span_of(".amdhsa_code_object_version 5\n"),
                     &output, &ignored);
}

void llvm_free(struct llvm *llvm)
{
    free(llvm->objdump);
    free(llvm->assembler);
    free(llvm->linker);
    *llvm = (struct llvm){0};
}

bool llvm_find(struct llvm *llvm, const char *gpu, enum llvm_use use, struct error *err)
{
    AUTO(vector_free_items) struct vector candidates = {0};
    AUTO_BUFFER struct buffer tried = {0};
    if (!list_candidates(&candidates, err))
        return false;
    for (size_t i = 0; i < candidates.count; i++, llvm_free(llvm)) {
        if (!(llvm->objdump = executable_find(candidates.items[i])))
            continue;
        if (knows(llvm->objdump, gpu) && (use == LLVM_READS || find_assembler(llvm)))
            return true;
        buffer_printf(&tried, "%s%s", tried.size ? ", " : "", llvm->objdump);
    }
    if (!tried.size)
        error_set(err, ENOENT, NULL, "found no " PROGRAM " in ROCM_PATH, /opt/rocm* or PATH");
    else if (use == LLVM_READS)
        error_set(err, ENOENT, NULL, "no " PROGRAM " here knows %s (tried %.1024s)", gpu,
                  tried.data);
    else
        error_set(err, ENOENT, NULL,
                  "no LLVM here is 18 or later, knows %s, and has ld.lld and llvm-mc or clang "
                  "(tried %.1024s)",
                  gpu, tried.data);
    error_remedy(err,
                 "install ROCm's rocm-llvm package, or Debian's llvm-19%s or a later one that "
                 "knows %s",
                 use == LLVM_READS ? "" : " and lld-19", gpu);
    return false;
}
