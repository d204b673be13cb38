#include "miopen/target.h"

#include "base/path.h"
#include "base/text.h"
#include "object/object.h"

#include <ctype.h>
#include <linux/limits.h>
#include <stdio.h>

/* MIOpen writes larger counts in hex. */
#define DECIMAL_CU_MAX 64

/* In a free-form name, a larger number is more likely a year or a word. */
#define PLAUSIBLE_CU_MAX 1024

#define ROWS_TO_READ 256
#define OBJECTS_TO_READ 8

static size_t run_of(struct span text, const char *characters)
{
    size_t size = 0;
    while (size < text.size && text.data[size] && strchr(characters, text.data[size]))
        size++;
    return size;
}

/* The length of the processor's name, such as "gfx90a", that `text` starts with, or 0. */
static size_t processor_length(struct span text)
{
    if (!span_starts(text, "gfx") || span_starts(text, "gfx0"))
        return 0;
    struct span number = span_skip(text, 3);
    size_t digits = span_starts(number, "1") ? 4 : 3;
    bool valid =
        run_of(number, "0123456789") >= digits - 1 && run_of(number, "0123456789abcdef") >= digits;
    return valid ? 3 + digits : 0;
}

static size_t arch_length(struct span text)
{
    size_t size = processor_length(text);
    if (size == 0)
        return 0;
    if (span_starts(span_skip(text, size), "_sramecc"))
        size += strlen("_sramecc");
    else if (span_starts(span_skip(text, size), "_nosramecc"))
        size += strlen("_nosramecc");
    return span_starts(span_skip(text, size), "_xnack") ? size + strlen("_xnack") : size;
}

/* 0 unless all of `text` is a count. */
static unsigned parse_count(struct span text, unsigned max)
{
    bool decimal = span_starts(text, "_");
    struct span digits = span_skip(text, decimal);
    uint64_t count;
    bool valid = run_of(digits, "0123456789abcdef") == digits.size && !span_starts(digits, "0") &&
                 text_number(digits, decimal ? 10 : 16, max, &count);
    return valid ? (unsigned)count : 0;
}

static struct target make_target(struct span arch, unsigned cu)
{
    struct target target = {.cu = cu};
    memcpy(target.arch, arch.data, arch.size);
    return target;
}

bool target_is_arch(struct span name)
{
    return name.size > 0 && arch_length(name) == name.size;
}

struct target_name target_format(const struct target *target)
{
    struct target_name name;
    if (target->cu == 0)
        snprintf(name.text, sizeof name.text, "%s", target->arch);
    else if (target->cu <= DECIMAL_CU_MAX)
        snprintf(name.text, sizeof name.text, "%s_%u", target->arch, target->cu);
    else
        snprintf(name.text, sizeof name.text, "%s%x", target->arch, target->cu);
    return name;
}

bool target_has_wgp(const char *arch)
{
    return span_starts(span_of(arch), "gfx1") && !span_starts(span_of(arch), "gfx125");
}

struct target_name target_format_newest(const struct target *target)
{
    static const char *const renamed[] = {"gfx1100", "gfx1102", "gfx1151", "gfx1200", "gfx1201"};
    struct target_name name = target_format(target);
    for (size_t i = 0; i < COUNT_OF(renamed) && target->cu; i++)
        if (strcmp(target->arch, renamed[i]) == 0)
            snprintf(name.text, sizeof name.text, "%s%x", target->arch, 2 * target->cu);
    return name;
}

bool target_parse(struct span name, struct target *target)
{
    size_t size = arch_length(name);
    unsigned cu = parse_count(span_skip(name, size), CU_MAX);
    if (size == 0 || (size < name.size && cu == 0))
        return false;
    *target = make_target(span_head(name, size), cu);
    return true;
}

bool target_from_file_name(const char *path, struct target *target)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s", path_base(path));
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (struct span text = span_of(name); text.size; text = span_skip(text, 1)) {
        size_t size = arch_length(text);
        if (size == 0)
            continue;
        struct span rest = span_skip(text, size);
        size_t word = span_starts(rest, "_");
        word += run_of(span_skip(rest, word), "0123456789abcdefghijklmnopqrstuvwxyz");
        unsigned cu = word > 1 ? parse_count(span_head(rest, word), PLAUSIBLE_CU_MAX) : 0;
        *target = make_target(span_head(text, size), cu);
        return true;
    }
    return false;
}

/* Turns LLVM's "gfx90a:sramecc+:xnack+" into MIOpen's "gfx90a_xnack". */
static bool target_from_llvm(struct span id, struct target *target)
{
    size_t size = processor_length(id);
    if (size == 0 || (size < id.size && id.data[size] != ':'))
        return false;
    *target = (struct target){0};
    snprintf(target->arch, sizeof target->arch, "%.*s%s", (int)size, id.data,
             span_find(id, ":xnack+") ? "_xnack" : "");
    return true;
}

bool target_from_args(struct span args, struct target *target)
{
    bool found = false;
    while (args.data) {
        struct span word = span_split(&args, ' ');
        if (span_starts(word, "-mcpu="))
            found |= target_from_llvm(span_skip(word, strlen("-mcpu=")), target);
    }
    return found;
}

struct target_search {
    struct store *store;
    struct target *target;
    unsigned rows_left;
    bool found;
};

static bool go_on(struct target_search *search, struct error *err)
{
    return (!search->found && --search->rows_left > 0) || refuse(err, ECANCELED);
}

static bool visit_args(void *context, const struct store_key *key, const struct object_info *info,
                       struct error *err)
{
    (void)info;
    struct target_search *search = context;
    if (span_starts(key->args, "kdbfs:"))
        return go_on(search, err);
    search->found |= target_from_args(key->args, search->target);
    return go_on(search, err);
}

static bool visit_object(void *context, const struct store_key *key, const struct object_info *info,
                         struct error *err)
{
    (void)info;
    struct target_search *search = context;
    AUTO(blob_free) struct blob blob = {0};
    AUTO_BUFFER struct buffer object = {0};
    if (store_fetch(search->store, key, &blob, err) &&
        store_decode(search->store, &blob, &object, err)) {
        struct gpu_name gpu = object_gpu(buffer_span(&object));
        search->found = target_from_llvm(span_of(gpu.text), search->target);
    } else if (err->code == ENOMEM) {
        return false;
    }
    return go_on(search, err);
}

bool target_of_store(struct store *store, const char *path, struct target *target,
                     struct error *err)
{
    if (target_from_file_name(path, target) || target_from_file_name(store_path(store), target))
        return true;
    struct target_search search = {store, target, ROWS_TO_READ, false};
    bool scanned = store_scan(store, visit_args, &search, err) || err->code == ECANCELED;
    if (!search.found && scanned) {
        search.rows_left = OBJECTS_TO_READ;
        scanned = store_scan(store, visit_object, &search, err) || err->code == ECANCELED;
    }
    if (search.found || !scanned)
        return search.found;
    error_set(err, EINVAL, path, "neither its name nor its kernels tell which GPU it is for");
    error_remedy(err, "rename the file after its arch, as in gfx942%s",
                 path_has_extension(path, ".ukdb") ? ".ukdb" : ".kdb");
    return false;
}
