#include "kdb/code/objdump.h"

#include "base/text.h"
#include "kdb/cli/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#define PROGRAM "llvm-objdump"

void objdump_free(struct objdump *objdump)
{
    buffer_free(&objdump->unwrapped);
    metadata_free(&objdump->metadata);
    llvm_free(&objdump->llvm);
}

bool objdump_open(struct objdump *objdump, struct span object, const char *arch, enum llvm_use use,
                  struct error *err)
{
    if (object_is_bundle(object) && !object_unwrap(object, arch, &objdump->unwrapped, err))
        return false;
    struct span elf = objdump->elf =
        objdump->unwrapped.data ? buffer_span(&objdump->unwrapped) : object;
    if (!metadata_read(elf, arch, &objdump->metadata, err) && object_shape(elf) != OBJECT_ELF)
        return false;
    /* The ELF flags say it best, but a processor newer than our table is only in the metadata. */
    struct gpu_name *gpu = &objdump->gpu;
    *gpu = object_gpu(elf);
    const char *id = objdump->metadata.target[0] ? objdump->metadata.target : arch;
    if (!gpu->text[0])
        snprintf(gpu->text, sizeof gpu->text, "%.*s", (int)strcspn(id, ":_"), id);
    return llvm_find(&objdump->llvm, gpu->text, use, err);
}

/* Symbols come from the store, so they are escaped. Closes `fd`. */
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
        output_add_tabbed(&line, COLOUR_NONE,
                          (struct span){text, (size_t)size - (text[size - 1] == '\n')});
        written = output_line(&line, err);
    }
    written = written && (feof(input) || fail_errno(err, "reading from " PROGRAM));
    fclose(input);
    return written && output_flush(err);
}

/* Its symbol's size, or else as far as the next entry point. Labels inside it do not end it. */
static uint64_t end_of(const struct metadata *metadata, const struct entry_point *point)
{
    uint64_t end = point->size ? point->address + point->size : INT64_MAX;
    for (size_t i = 0; !point->size && i < metadata->entry_points.count; i++) {
        const struct entry_point *other = metadata->entry_points.items[i];
        end = other->address > point->address && other->address < end ? other->address : end;
    }
    return end;
}

bool objdump_print(const struct objdump *objdump, const struct entry_point *point,
                   struct error *err)
{
    char mcpu[64], start[64], stop[64];
    snprintf(mcpu, sizeof mcpu, "--mcpu=%s", objdump->gpu.text);
    if (point) {
        snprintf(start, sizeof start, "--start-address=%" PRIu64, point->address);
        snprintf(stop, sizeof stop, "--stop-address=%" PRIu64, end_of(&objdump->metadata, point));
    }
    const char *words[] = {
        objdump->llvm.objdump, "--disassemble", mcpu, "-", point ? start : NULL, stop, NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_on_path(err, objdump->llvm.objdump);
    AUTO_LLVM_RUN(run);
    bool started = llvm_start(&run, words, objdump->elf, ends[1], err);
    close(ends[1]);
    if (!started) {
        close(ends[0]);
        return false;
    }
    struct error later;
    bool copied = copy_lines(ends[0], err);
    bool succeeded = llvm_finish(&run, objdump->llvm.objdump, copied ? err : &later);
    if (copied)
        llvm_log(&run);
    return copied && succeeded;
}

bool objdump_capture(const struct objdump *objdump, struct span elf,
                     const char *const options[static 3], struct buffer *text, struct error *err)
{
    char mcpu[64];
    snprintf(mcpu, sizeof mcpu, "--mcpu=%s", objdump->gpu.text);
    const char *words[] = {objdump->llvm.objdump,
                           mcpu,
                           "-",
                           "--disassemble-zeroes",
                           options[0],
                           options[1],
                           options[2],
                           NULL};
    AUTO_LLVM_RUN(run);
    bool called = llvm_call(&run, words, elf, text, err);
    if (!called)
        llvm_log(&run);
    return called;
}
