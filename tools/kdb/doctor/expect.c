#include "kdb/doctor/expect.h"

#include "base/path.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "tuning/name.h"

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

bool target_parse_exactly(const char *path, struct target *target)
{
    const char *name = path_base(path);
    return target_parse((struct span){name, strcspn(name, ".")}, target);
}

bool is_database_for(const char *path, const struct target *target)
{
    struct target named;
    return target_from_file_name(path, &named) && strcmp(named.arch, target->arch) == 0 &&
           (!target->cu || named.cu == target->cu);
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
        if (target_parse_exactly(paths->items[i], &target))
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
    if (target_has_wgp(target->arch))
        return exam_text(exam, "%s, %u workgroup processors (%u CUs)", target->arch, target->cu,
                         2 * target->cu);
    return exam_text(exam, "%s, %u CUs", target->arch, target->cu);
}

bool targets_have(const struct exam *exam, const char *name)
{
    for (size_t i = 0; i < exam->targets.count; i++)
        if (strstr(name, ((const struct target *)exam->targets.items[i])->arch))
            return true;
    return !exam->targets.count;
}

struct span expect_file_in(struct span line)
{
    static const char *const endings[] = {"kdb", ".txt", ".udb", ".db"};
    for (const char *at; (at = span_find(line, "gfx"));) {
        const char *start = at, *end = at, *last = line.data + line.size;
        while (end < last && !strchr(" \t\"'>]#,;", *end))
            end++;
        bool is_quoted =
            end < last && *end == '"' && memchr(line.data, '"', (size_t)(at - line.data));
        while (start > line.data && !strchr(is_quoted ? "\"" : " \t\"'<[:", start[-1]))
            start--;
        struct span name = {start, (size_t)(end - start)};
        while (span_ends(name, ".") || span_ends(name, ":"))
            name.size--;
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            if (span_ends(name, endings[i]))
                return name;
        line = span_skip(line, (size_t)(end - line.data));
    }
    return (struct span){0};
}

/* Newer versions print a path as std::quoted does. */
static const char *name_in(struct exam *exam, const char *text)
{
    const char *lead = strstr(text, BEFORE_NAME);
    struct span inner = !lead && strstr(text, ": ") && !is_present(text)
                            ? expect_file_in(span_of(text))
                            : (struct span){0};
    if (inner.size)
        return exam_own(exam, strndup(inner.data, inner.size));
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

static bool names_records(const char *base, struct tuning_name *parts)
{
    return tuning_name_parse(base, parts) || path_has_extension(base, ".txt");
}

/* False if it names no GPU. */
static bool add_target_of(struct exam *exam, const char *name, struct target *target)
{
    struct tuning_name ignored;
    const char *base = path_base(name);
    if (!target_parse_exactly(name, target) && !target_from_file_name(name, target))
        return false;
    if (target->cu == 0)
        target->cu = gpus_cu_count(&exam->model.gpus, target->arch);
    struct target paired = *target;
    paired.cu /= 2;
    if (names_records(base, &ignored) &&
        strstr(base, exam_text(exam, "%s.", target_format_newest(&paired).text)))
        *target = paired;
    targets_add(exam, &exam->targets, target);
    return true;
}

void expect_from_log(struct exam *exam, const char *name)
{
    struct target ignored;
    if (!exam->expects && exam->model.gpus.count == 0)
        add_target_of(exam, name, &ignored);
}

bool expect_parse(struct exam *exam, const char *text, struct error *err)
{
    const char *name = name_in(exam, text);
    const char *base = path_base(name);
    struct target target;
    if (!add_target_of(exam, name, &target))
        return fail(err, EINVAL,
                    "--expect %.200s: names no GPU" REMEDY
                    "give a name such as gfx90878.kdb, or the whole line of MIOpen's warning",
                    text);
    struct tuning_name parts;
    bool holds_records = names_records(base, &parts);
    report_note(exam, "expected", base, NULL, "is for %s", target_in_words(exam, &target));
    exam->expects = true;
    exam->expected_in_cache = path_has_extension(base, ".ukdb");
    if (holds_records)
        report_note(
            exam, "not-kernels", base, NULL,
            "holds find or tuning records, not kernels. Without it MIOpen searches each new "
            "shape once, and no kernel store changes that");
    exam->warned &= path_has_extension(base, ".kdb");
    if (base == name || !(name[0] == '/' || !strchr(name, ' ') || is_present(name)))
        return true;
    const char *directory = exam_parent(exam, exam_own(exam, path_absolute(name)));
    if (!holds_records)
        exam->expected_place = directory;
    else if (parts.user)
        exam->expected_tuning = directory;
    return true;
}

void expect_from_model(struct exam *exam)
{
    const struct gpus *gpus = &exam->model.gpus;
    for (const struct gpu *gpu = gpus->list; gpu < gpus->list + gpus->count; gpu++) {
        const struct target *target = &gpu->target;
        const char *origin = "is in this machine";
        if (!gpu->hardware[0])
            origin = "is what a variable names";
        else if (!span_starts(span_of(target->arch), gpu->hardware))
            origin =
                exam_text(exam, "is what a variable makes of this machine's %s", gpu->hardware);
        targets_add(exam, &exam->targets, target);
        report_note(exam, "gpu", target_in_words(exam, target), NULL,
                    "%s, so MIOpen looks for %s and then %s.kdb", origin,
                    target->cu ? exam_text(exam, "%s.kdb", target_format(target).text)
                               : "a name with its CU count, which is unknown,",
                    target->arch);
    }
    if (gpus->hidden)
        report_note(exam, "gpu-hidden",
                    exam_text(exam, "%zu GPU%s", gpus->hidden, plural(gpus->hidden)), NULL,
                    "hidden by ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES");
}
