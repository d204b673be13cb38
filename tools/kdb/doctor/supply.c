#include "kdb/doctor/supply.h"

#include "base/executable.h"
#include "base/path.h"
#include "base/stream.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/expect.h"
#include "miopen/places.h"
#include "source/folder.h"
#include "store/archive.h"

static const char *supply_pull(struct exam *exam, const struct probe *pointer)
{
    bool git = pointer->cause == CAUSE_LFS_POINTER;
    const char *directory = exam_parent(exam, pointer->real);
    const char *top = directory;
    while (!is_present(exam_text(exam, "%s/%s", top, git ? ".git" : ".dvc"))) {
        if (strlen(top) <= 1)
            return NULL;
        top = exam_parent(exam, top);
    }
    return exam_text(exam, git ? "git -C %s lfs pull" : "(cd %s && dvc pull)",
                     quoted(exam, directory));
}

static struct maker unpacker(struct exam *exam, const char *tool, const char *path)
{
    return (struct maker){exam_text(exam, "%s -dc < %s >", tool, quoted(exam, path)),
                          MAKES_IN_STEPS};
}

static struct maker linker(struct exam *exam, const char *path)
{
    return (struct maker){exam_text(exam, "ln -s %s", quoted(exam, path)), MAKES_WHOLE};
}

/* Only its name tells what a pointer stands for. */
static const char *from_pointer(struct exam *exam, const struct probe *from, const char *place)
{
    const char *pull = supply_pull(exam, from);
    size_t size = strlen(from->path) - (path_has_extension(from->path, ".dvc") ? 4 : 0);
    const char *file = exam_own(exam, strndup(from->path, size));
    if (!pull || strcmp(file, place) == 0)
        return pull;
    const char *tool = stream_compression_of_name(file);
    struct maker maker = tool ? unpacker(exam, tool, file) : linker(exam, file);
    return exam_text(exam, "%s && %s", pull, cure_install(exam, maker, place));
}

/* With no GPU to choose a store for, it lists what it has extracted. */
static const char *from_archive(struct exam *exam, const struct probe *from,
                                const struct target *target, const char *place)
{
    AUTO_BUFFER struct buffer extract = {0};
    buffer_add_text(&extract, "d=$(mktemp -d) && ");
    archive_command(from->tool, from->path, "\"$d\"", &extract);
    if (!target)
        return exam_text(exam, "%s && find \"$d\" -name '*.*kdb*'", exam_buffer(exam, &extract));
    const char *command =
        exam_text(exam,
                  "(%s && f=$(find \"$d\" -name '%s*.kdb*' | sort | head -n 1) && "
                  "cat \"${f:?the archive has no store for %s}\" && rm -r \"$d\") >",
                  exam_buffer(exam, &extract), target->arch, target->arch);
    return cure_install(exam, (struct maker){command, MAKES_IN_STEPS}, place);
}

const char *supply_from(struct exam *exam, const struct probe *from, const struct target *target,
                        const char *place)
{
    if (from->state == STATE_POINTER)
        return from_pointer(exam, from, place);
    if (from->state == STATE_ARCHIVE)
        return from_archive(exam, from, target, place);
    if (from->state == STATE_COMPRESSED)
        return cure_install(exam, unpacker(exam, from->tool, from->path), place);
    if (from->state == STATE_PACK)
        return cure_rewrite(exam, target ? exam_text(exam, "--arch %s ", target->arch) : "",
                            from->path, place);
    return from->state == STATE_VALID ? cure_install(exam, linker(exam, from->real), place) : NULL;
}

bool supply_is_store_name(const char *name)
{
    return strcasestr(name, ".kdb") &&
           (folder_is_system_store(name) || stream_compression_of_name(name) ||
            path_has_extension(name, ".dvc"));
}

/* Versions share keys, but not code. */
static bool is_other_version(struct exam *exam, const char *directory)
{
    struct error ignored;
    AUTO(model_free) struct model other = {0};
    AUTO_FREE char *library = places_match(span_of(directory), "/../../../lib/libMIOpen.so*");
    return exam->model.library && exam->model.version && library &&
           model_ask(&(struct model_query){.library = library}, &other, &ignored) &&
           other.version && strcmp(other.version, exam->model.version) != 0;
}

void supply_list_installed(struct exam *exam, struct vector *paths)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector directories = {0};
    if (exam->model.library)
        list_directory(exam, exam->model.installed, supply_is_store_name, paths);
    exam->out_of_memory |= !locate_systems(&directories, &ignored);
    for (size_t i = 0; i < directories.count; i++)
        if (!is_other_version(exam, directories.items[i]))
            list_directory(exam, directories.items[i], supply_is_store_name, paths);
}

/* 0 for a file that is of no use. One that is ready comes before one that needs work. */
static unsigned worth(struct exam *exam, const struct probe *probe)
{
    if (probe->state == STATE_VALID)
        return probe->rows > probe->for_other_gpu && probe->rows > probe->from_windows ? 3 : 0;
    if (probe->state == STATE_POINTER)
        return supply_pull(exam, probe) != NULL;
    return probe->state == STATE_COMPRESSED || probe->state == STATE_PACK ||
                   probe->state == STATE_ARCHIVE
               ? 2
               : 0;
}

static bool is_other_for(const char *path, const struct target *target, const char *place)
{
    struct target named;
    return strcmp(path, place) != 0 && target_from_file_name(path, &named) &&
           strcmp(named.arch, target->arch) == 0;
}

/* The result has no path if there is none. */
static struct probe best_of(struct exam *exam, const struct vector *paths,
                            const struct target *target, const char *place)
{
    struct probe best = {0};
    unsigned best_score = 0;
    for (size_t i = 0; i < paths->count; i++) {
        struct target named;
        const char *path = paths->items[i];
        if (!is_other_for(path, target, place) || !target_from_file_name(path, &named))
            continue;
        struct probe probe = probe_rows(exam, path, target->arch, NULL);
        unsigned score = worth(exam, &probe);
        score += score && (named.cu == 0 || named.cu == target->cu) ? 3 : 0;
        if (score > best_score) {
            best = probe;
            best_score = score;
        }
    }
    return best;
}

static struct supply describe_neighbour(struct exam *exam, const struct probe *probe,
                                        const struct target *target)
{
    const char *name = path_base(probe->path);
    struct target named = {0};
    if (probe->state != STATE_VALID)
        return (struct supply){probe->state == STATE_POINTER ? "pointer" : "only-compressed",
                               .cause = exam_text(exam,
                                                  "There is only %s, which MIOpen does not open: "
                                                  "it is %s",
                                                  name, probe->problem)};
    if (target_from_file_name(name, &named) && named.cu && named.cu != target->cu)
        return (struct supply){
            "other-cu", .cause = exam_text(exam,
                                           "%s is named for %s. Its kernels run on any %s, "
                                           "though fewer of them may be asked for",
                                           name, target_in_words(exam, &named), target->arch)};
    return (struct supply){
        "other-name",
        .cause = exam_text(exam, "%s has this GPU's kernels, under another name", name)};
}

bool supply_is_shipped(const char *arch)
{
    static const char *const shipped[] = {"gfx900", "gfx906", "gfx908",
                                          "gfx90a", "gfx942", "gfx1030"};
    for (size_t i = 0; i < COUNT_OF(shipped); i++)
        if (strcmp(arch, shipped[i]) == 0)
            return true;
    return false;
}

/* AMD's classic packages fill /opt/rocm and no other tree. Those for core-X.Y have no store. */
static bool takes_packages(struct exam *exam, const char *place)
{
    const char *real =
        exam_own_optional(exam, realpath(nearest_present(exam, exam_parent(exam, place)), NULL));
    if (!real || !span_starts(span_of(real), "/opt/rocm"))
        return false;
    const char *below = real + strlen("/opt/rocm");
    below += strspn(below, "-0123456789.");
    return span_starts(span_of("/share/miopen/db"), below) ||
           span_starts(span_of("/miopen/share/miopen/db"), below);
}

/* NULL on a distribution for which AMD makes no packages. */
static const char *find_installer(struct exam *exam)
{
    static const char *const installers[][2] = {{"apt-get", "apt-get install --reinstall"},
                                                {"dnf", "dnf install"},
                                                {"yum", "yum install"},
                                                {"zypper", "zypper install"}};
    for (size_t i = 0; i < COUNT_OF(installers); i++)
        if (exam_own_optional(exam, executable_find(installers[i][0])))
            return installers[i][1];
    return NULL;
}

struct supply supply_from_package(struct exam *exam, const struct target *target, const char *place)
{
    struct supply supply = {"no-store", .from_package = true};
    const char *installer = takes_packages(exam, place) ? find_installer(exam) : NULL;
    if (!supply_is_shipped(target->arch)) {
        supply.cause = exam_text(exam, "AMD makes no store for %s", target->arch);
    } else if (!installer) {
        supply.cause = "No package of AMD's stores fits this installation";
    } else if (exam->model.tries_bare_arch == ANSWER_NO) {
        supply.cause =
            exam_text(exam, "For so old a ROCm, AMD's package has %s and the CU count in its name",
                      target->arch);
    } else {
        supply.cause = "AMD packages one";
        supply.cure = exam_text(exam, "sudo %s miopen-hip-%skdb", installer, target->arch);
    }
    supply.is_replaced = supply.cure;
    if (!is_present(place))
        return supply;
    const char *aside =
        can_access(exam_parent(exam, place), W_OK)
            ? cure_set_aside(exam, place)
            : exam_text(exam, "sudo sh -c %s", quoted(exam, cure_set_aside(exam, place)));
    if (!supply.cure)
        supply.cause = exam_text(exam, "%s, and MIOpen does without one", supply.cause);
    supply.cure = supply.cure ? exam_text(exam, "%s && %s", aside, supply.cure) : aside;
    return supply;
}

/* Says why a file that has a store's name cannot be used. */
static struct supply mention_useless(struct exam *exam, struct supply supply,
                                     const struct vector *paths, const struct target *target,
                                     const char *place)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (!is_other_for(path, target, place))
            continue;
        struct probe probe = probe_open(exam, path);
        if (probe.state == STATE_POINTER)
            supply.cause =
                exam_text(exam, "%s is %s, and lies in no repository to pull it from. %s",
                          path_base(path), probe.problem, supply.cause);
        else if (probe.state == STATE_JUNK)
            supply.cause = exam_text(exam, "%s is of no use: %s. %s", path_base(path),
                                     probe.problem, supply.cause);
    }
    return supply;
}

struct supply supply_find(struct exam *exam, const struct target *target, const char *place)
{
    AUTO(vector_free) struct vector beside = {0};
    AUTO(vector_free) struct vector installed = {0};
    struct supply supply = {0};
    list_directory(exam, exam_parent(exam, place), supply_is_store_name, &beside);
    struct probe best = best_of(exam, &beside, target, place);
    if (best.path) {
        supply = describe_neighbour(exam, &best, target);
    } else {
        supply_list_installed(exam, &installed);
        best = best_of(exam, &installed, target, place);
        if (!best.path)
            return mention_useless(exam, supply_from_package(exam, target, place), &beside, target,
                                   place);
        supply.kind = "elsewhere";
        supply.cause = exam_text(
            exam,
            "There is %s, but this MIOpen does not look there: %s. Use it only "
            "if both are of one ROCm release",
            best.path,
            places_variable("MIOPEN_SYSTEM_DB_PATH") ? "MIOPEN_SYSTEM_DB_PATH leads elsewhere"
                                                     : "each installation reads only its own tree");
    }
    supply.cure = supply_from(exam, &best, target, place);
    return supply;
}
