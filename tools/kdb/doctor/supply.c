/* Where a missing system store can come from: another name, another form, ROCm, or a package. */
#include "kdb/doctor/doctor.h"

#include "base/path.h"
#include "base/text.h"
#include "miopen/locate.h"
#include "miopen/places.h"
#include "miopen/program.h"

static const char *supply_pull(struct exam *exam, const struct probe *pointer)
{
    bool git = strcmp(pointer->tool, "git") == 0;
    const char *directory = keep(exam, path_directory(pointer->real));
    const char *top = directory;
    while (!is_present(say(exam, "%s/%s", top, git ? ".git" : ".dvc"))) {
        if (strlen(top) <= 1)
            return NULL;
        top = keep(exam, path_directory(top));
    }
    return say(exam, git ? "git -C %s lfs pull" : "(cd %s && dvc pull)", quoted(exam, directory));
}

static struct maker unpacker(struct exam *exam, const char *tool, const char *path)
{
    return (struct maker){say(exam, "%s -dc < %s >", tool, quoted(exam, path)), MAKES_IN_STEPS};
}

static struct maker linker(struct exam *exam, const char *path)
{
    return (struct maker){say(exam, "ln -s %s", quoted(exam, path)), MAKES_WHOLE};
}

/* Only its name tells what a pointer stands for. */
static const char *from_pointer(struct exam *exam, const struct probe *from, const char *place)
{
    const char *pull = supply_pull(exam, from);
    size_t size = strlen(from->path) - (path_has_extension(from->path, ".dvc") ? 4 : 0);
    const char *file = keep(exam, strndup(from->path, size));
    if (!pull || strcmp(file, place) == 0)
        return pull;
    struct maker maker = path_has_extension(file, ".bz2")   ? unpacker(exam, "bzip2", file)
                         : path_has_extension(file, ".zst") ? unpacker(exam, "zstd", file)
                                                            : linker(exam, file);
    return say(exam, "%s && %s", pull, cure_install(exam, maker, place));
}

const char *supply_from(struct exam *exam, const struct probe *from, const struct target *target,
                        const char *place)
{
    if (from->state == STATE_POINTER)
        return from_pointer(exam, from, place);
    if (from->state == STATE_COMPRESSED)
        return cure_install(exam, unpacker(exam, from->tool, from->path), place);
    if (from->state == STATE_PACK)
        return cure_install(exam,
                            maker_merge(exam, target ? say(exam, "--arch %s ", target->arch) : "",
                                        as_source(exam, from->path)),
                            place);
    return from->state == STATE_SOUND ? cure_install(exam, linker(exam, from->real), place) : NULL;
}

void supply_list(struct exam *exam, const char *directory, struct vector *paths)
{
    static const char *const extensions[] = {".kdb", ".kdbz", ".bz2", ".zst", ".dvc"};
    AUTO(vector_free) struct vector all = {0};
    list_directory(exam, directory, ".kdb", &all);
    for (size_t i = 0; i < all.count; i++) {
        struct error ignored;
        for (size_t j = 0; j < COUNT_OF(extensions); j++)
            if (path_has_extension(all.items[i], extensions[j]))
                exam->starved |= !vector_add(paths, all.items[i], &ignored);
    }
}

void supply_list_installed(struct exam *exam, struct vector *paths)
{
    char *directories[] = {
        exam->library ? locate_db_directory(exam->library) : NULL,
        places_match_in("ROCM_PATH", "{,/miopen}/share/miopen/db/"),
        places_match(span_of(""), "/opt/rocm/share/miopen/db/"),
        places_match(span_of(""), "/opt/rocm/miopen/share/miopen/db/"),
        places_match(span_of(""), "/opt/rocm-*{,/miopen}/share/miopen/db/"),
    };
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        if (directories[i])
            supply_list(exam, keep(exam, directories[i]), paths);
}

/* 0 for a file that is of no use. One that is ready comes before one that needs work. */
static unsigned worth(struct exam *exam, const struct probe *probe)
{
    if (probe->state == STATE_SOUND)
        return probe->rows > probe->for_other_gpu ? 3 : 0;
    if (probe->state == STATE_POINTER)
        return supply_pull(exam, probe) != NULL;
    return probe->state == STATE_COMPRESSED || probe->state == STATE_PACK ? 2 : 0;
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
    if (probe->state != STATE_SOUND)
        return (struct supply){probe->state == STATE_POINTER ? "pointer" : "only-compressed",
                               .cause = say(exam,
                                            "There is only %s, which MIOpen does not open: "
                                            "it is %s",
                                            name, probe->problem)};
    if (target_from_file_name(name, &named) && named.cu && named.cu != target->cu)
        return (struct supply){"other-cu",
                               .cause = say(exam,
                                            "%s is named for %s. Its kernels run on any %s, "
                                            "though fewer of them may be asked for",
                                            name, target_in_words(exam, &named), target->arch)};
    return (struct supply){
        "other-name", .cause = say(exam, "%s has this GPU's kernels, under another name", name)};
}

static struct supply from_package(struct exam *exam, const struct target *target, const char *place)
{
    const char *installer = "apt-get install --reinstall";
    if (!keep_optional(exam, program_find("apt-get"))) {
        if (keep_optional(exam, program_find("dnf")))
            installer = "dnf install";
        else if (keep_optional(exam, program_find("zypper")))
            installer = "zypper install";
    }
    const char *cure = say(exam, "sudo %s miopen-hip-%.*skdb", installer,
                           (int)strcspn(target->arch, "_"), target->arch);
    if (is_present(place))
        cure = say(exam, "%s && %s",
                   may(keep(exam, path_directory(place)), W_OK)
                       ? cure_set_aside(exam, place)
                       : say(exam, "sudo sh -c %s", quoted(exam, cure_set_aside(exam, place))),
                   cure);
    return (struct supply){"no-store",
                           say(exam,
                               "No store for %s was found to take its place. AMD packages one "
                               "for some GPUs; for the others, run the job once and `kdb "
                               "merge` the user cache to this name",
                               target->arch),
                           cure};
}

/* Such a file looks like the store, so its owner must hear why it is none. */
static struct supply mention_pointer(struct exam *exam, struct supply supply,
                                     const struct vector *paths, const struct target *target,
                                     const char *place)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (!is_other_for(path, target, place))
            continue;
        struct probe probe = probe_open(exam, path);
        if (probe.state == STATE_POINTER)
            supply.cause = say(exam, "%s is %s, and lies in no repository to pull it from. %s",
                               path_base(path), probe.problem, supply.cause);
    }
    return supply;
}

struct supply supply_find(struct exam *exam, const struct target *target, const char *place)
{
    AUTO(vector_free) struct vector beside = {0};
    AUTO(vector_free) struct vector installed = {0};
    struct supply supply;
    supply_list(exam, keep(exam, path_directory(place)), &beside);
    struct probe best = best_of(exam, &beside, target, place);
    if (best.path) {
        supply = describe_neighbour(exam, &best, target);
    } else {
        supply_list_installed(exam, &installed);
        best = best_of(exam, &installed, target, place);
        if (!best.path)
            return mention_pointer(exam, from_package(exam, target, place), &beside, target, place);
        supply.kind = "elsewhere";
        supply.cause = say(exam,
                           "There is %s, but this MIOpen does not look there: a wheel reads "
                           "only its own tree. Use it only if both are of one ROCm release",
                           best.path);
    }
    supply.cure = supply_from(exam, &best, target, place);
    return supply;
}
