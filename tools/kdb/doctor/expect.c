#include "kdb/doctor/expect.h"

#include "base/path.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "miopen/kfd.h"
#include "object/gpu.h"

/* Each of MIOpen's messages about a file puts its name between these. */
#define BEFORE_NAME "database file:"
#define AFTER_NAME " Performance may degrade"

static void targets_add(struct exam *exam, struct vector *targets, const struct target *target)
{
    for (size_t i = 0; i < targets->count; i++) {
        const struct target *old = targets->items[i];
        if (strcmp(old->arch, target->arch) == 0 && old->cu == target->cu)
            return;
    }
    exam_add(exam, targets, target, sizeof *target);
}

static bool parse_exactly(const char *path, struct target *target)
{
    const char *name = path_base(path);
    return target_parse((struct span){name, strcspn(name, ".")}, target);
}

static bool has_arch(const struct vector *targets, const char *arch)
{
    for (size_t i = 0; i < targets->count; i++)
        if (strcmp(((const struct target *)targets->items[i])->arch, arch) == 0)
            return true;
    return false;
}

void targets_infer(struct exam *exam, struct vector *targets, const struct vector *paths)
{
    struct target target;
    for (size_t i = 0; i < paths->count; i++)
        if (parse_exactly(paths->items[i], &target))
            targets_add(exam, targets, &target);
    /* A renamed copy matters only if it is all that its arch has. */
    for (size_t i = 0; i < paths->count; i++)
        if (target_from_file_name(paths->items[i], &target) && !has_arch(targets, target.arch))
            targets_add(exam, targets, &target);
}

const char *target_in_words(struct exam *exam, const struct target *target)
{
    if (target->cu == 0)
        return exam_text(exam, "%s", target->arch);
    if (span_starts(span_of(target->arch), "gfx1"))
        return exam_text(exam, "%s, %u workgroup processors (%u CUs)", target->arch, target->cu,
                         2 * target->cu);
    return exam_text(exam, "%s, %u CUs", target->arch, target->cu);
}

/* Newer versions print a path as std::quoted does. */
static const char *name_in(struct exam *exam, const char *text)
{
    const char *lead = strstr(text, BEFORE_NAME);
    const char *at = lead ? lead + strlen(BEFORE_NAME) : text;
    at += strspn(at, " \t\r\n");
    const char *end = strstr(at, AFTER_NAME);
    struct span name = {at, end ? (size_t)(end - at) : strlen(at)};
    while (name.size && strchr(" \t\r\n", name.data[name.size - 1]))
        name.size--;
    exam->warned = lead != NULL;
    if (name.size < 2 || !span_starts(name, "\"") || !span_ends(name, "\""))
        return exam_own(exam, strndup(name.data, name.size));
    AUTO_BUFFER struct buffer plain = {0};
    for (size_t i = 1; i < name.size - 1; i++) {
        i += name.data[i] == '\\';
        buffer_add(&plain, (struct span){name.data + i, 1});
    }
    return exam_buffer(exam, &plain);
}

bool expect_parse(struct exam *exam, const char *text, struct error *err)
{
    const char *name = name_in(exam, text);
    const char *base = path_base(name);
    struct target target;
    if (!parse_exactly(name, &target) && !target_from_file_name(name, &target))
        return fail(err, EINVAL,
                    "--expect %.200s: names no GPU" REMEDY
                    "give a name such as gfx90878.kdb, or the whole line of MIOpen's warning",
                    text);
    if (target.cu == 0)
        target.cu = kfd_cu_count(KFD_TOPOLOGY, target.arch);
    targets_add(exam, &exam->targets, &target);
    report_note(exam, "expected", base, NULL, "is for %s", target_in_words(exam, &target));
    exam->expects = true;
    exam->expected_in_cache = path_has_extension(base, ".ukdb");
    bool other_file = path_has_extension(base, ".db") || path_has_extension(base, ".txt");
    if (other_file)
        report_note(exam, "not-kernels", base, NULL,
                    "holds tuning or find results, not kernels; this report is about the same "
                    "GPU's kernel stores");
    exam->warned &= path_has_extension(base, ".kdb");
    if (base != name && (name[0] == '/' || !strchr(name, ' ') || is_present(name)))
        exam->expected_place = exam_parent(exam, exam_own(exam, path_absolute(name)));
    return true;
}

void expect_from_sysfs(struct exam *exam)
{
    for (uint32_t machine = 0; machine <= UINT8_MAX; machine++) {
        struct gpu_name gpu = gpu_of_flags(machine);
        struct target target;
        if (!target_parse(span_of(gpu.text), &target))
            continue;
        target.cu = kfd_cu_count(KFD_TOPOLOGY, target.arch);
        if (target.cu == 0)
            continue;
        targets_add(exam, &exam->targets, &target);
        report_note(exam, "gpu", target_in_words(exam, &target), NULL,
                    "is in this machine, so MIOpen looks for %s.kdb and then %s.kdb",
                    target_format(&target).text, target.arch);
    }
}
