#include "kdb/doctor/system.h"

#include "base/path.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/ranks.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/stale.h"
#include "kdb/doctor/store.h"
#include "kdb/doctor/supply.h"
#include "kdb/doctor/user.h"

static const char *name_for(struct exam *exam, const char *directory, const struct target *target)
{
    return exam_own(exam,
                    path_join(directory, exam_text(exam, "%s.kdb", target_format(target).text)));
}

static void report_fallback(struct exam *exam, const char *exact, const char *fallback,
                            const struct target *target)
{
    enum model_answer tries = exam->model.tries_bare_arch;
    struct probe probe = probe_open(exam, fallback);
    report_remark(exam, tries == ANSWER_NO, "no-fallback", exact,
                  tries == ANSWER_YES ? NULL : supply_from(exam, &probe, target, exact),
                  exam_text(exam,
                            "is missing, and MIOpen takes %s in its place only from ROCm 5.7 on",
                            path_base(fallback)));
}

static void check_staleness(struct exam *exam, const char *store, const struct target *target)
{
    const char *cache = user_warm_database(exam, target);
    bool is_mostly = false;
    const char *evidence = cache ? stale_compare(exam, store, cache, &is_mostly) : NULL;
    if (!evidence)
        return;
    struct supply supply = supply_from_package(exam, target, store);
    if (!is_mostly && !supply.is_replaced) {
        report_finding(exam, "stale-store", store, NULL,
                       "is of another ROCm release, so this MIOpen no longer asks for some of its "
                       "keys: %s. It may still load the others, so keep it until you have this "
                       "release's store",
                       evidence);
        return;
    }
    report_finding(exam, "stale-store", store, supply.cure,
                   "is of another ROCm release, so this MIOpen no longer asks for its keys: %s. %s",
                   evidence, supply.cause);
}

static void mention_others(struct exam *exam, const char *directory, const struct target *target)
{
    AUTO(vector_free) struct vector paths = {0};
    AUTO_BUFFER struct buffer names = {0};
    list_directory(exam, directory, supply_is_store_name, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        struct target named;
        if (target_from_file_name(paths.items[i], &named) && strcmp(named.arch, target->arch) != 0)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", path_base(paths.items[i]));
    }
    if (names.size)
        report_note(exam, "other-gpus", directory, NULL, "has stores that are not for %s: %s",
                    target->arch, exam_buffer(exam, &names));
}

static void report_missing(struct exam *exam, const char *exact, const char *fallback,
                           const struct target *target)
{
    struct supply supply = supply_find(exam, target, exact);
    mention_others(exam, exam_parent(exam, exact), target);
    const char *also = target->cu ? exam_text(exam, ", as is %s", path_base(fallback)) : "";
    /* An installation may have none, but a directory that was named was meant to. */
    bool is_asked_for = !exam->examines_machine && supply_is_shipped(target->arch);
    if (user_warm_database(exam, target))
        report_note(exam, "store-not-needed", exact, supply.from_package ? NULL : supply.cure,
                    "is missing%s, which costs little, since your cache is warm. %s", also,
                    supply.cause);
    else if (!supply.cure && !is_asked_for)
        report_note(
            exam, "store-not-needed", exact, NULL,
            "is missing%s. %s, so the first run compiles what it needs, and later ones find "
            "that in your cache",
            also, supply.cause);
    else
        report_finding(exam, supply.kind, exact, supply.cure,
                       "is missing%s, so MIOpen compiles each kernel for %s. %s", also,
                       target_in_words(exam, target), supply.cause);
}

static void examine_target(struct exam *exam, const char *directory, const struct target *target,
                           const struct vector *ranks)
{
    struct target bare = *target;
    bare.cu = 0;
    const char *exact = name_for(exam, directory, target);
    const char *fallback = name_for(exam, directory, &bare);
    const char *found = can_access(exact, F_OK) || errno == EACCES ? exact
                        : can_access(fallback, F_OK)               ? fallback
                        : is_present(exact)                        ? exact
                        : is_present(fallback)                     ? fallback
                                                                   : NULL;
    AUTO(digest_set_free) struct digest_set keys = {0};
    if (found && !store_examine(exam, found, found, target, &keys))
        return;
    if (found)
        check_staleness(exam, found, target);
    if (found == fallback && target->cu)
        report_fallback(exam, exact, fallback, target);
    /* With no store, the ranks' kernels make one, unless a ready one is to be had. */
    bool ranks_first =
        ranks && ranks->count && (found || supply_find(exam, target, exact).from_package);
    bool gathered = ranks_first && ranks_examine(exam, ranks, target, found ? found : exact, &keys);
    if (!found && !gathered)
        report_missing(exam, exact, fallback, target);
}

/* Where no GPU is known, every store that is there is taken to be wanted. */
static void guess_targets(struct exam *exam, const char *directory, const struct vector *ranks,
                          struct vector *targets)
{
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, supply_is_store_name, &paths);
    if (paths.count == 0)
        supply_list_installed(exam, &paths);
    targets_infer(exam, targets, &paths);
    if (ranks)
        targets_infer(exam, targets, ranks);
}

void system_examine(struct exam *exam, const char *directory, const struct vector *ranks)
{
    report_note(exam, "system-directory", directory, NULL, "the system directory%s",
                is_present(directory) ? "" : ", which does not exist");
    AUTO(vector_free) struct vector guessed = {0};
    if (exam->targets.count == 0)
        guess_targets(exam, directory, ranks, &guessed);
    const struct vector *targets = exam->targets.count ? &exam->targets : &guessed;
    for (size_t i = 0; i < targets->count; i++)
        examine_target(exam, directory, targets->items[i], ranks);
    if (targets->count)
        return;
    if (can_access(directory, R_OK | X_OK) || errno != EACCES)
        report_remark(
            exam, !exam->examines_machine, "no-store", directory, NULL,
            "has no store that is named for a GPU. To learn whether you need one, run this "
            "on the GPU's machine, or add --expect with a name such as gfx942.kdb");
    else
        store_examine(exam, exam_text(exam, "%s/.", directory), directory, NULL, NULL);
}

void system_examine_file(struct exam *exam, const char *path)
{
    const char *name = path_base(path);
    const char *extension = strcasestr(name, ".kdb");
    const char *place = path;
    struct target target;
    bool named = target_from_file_name(path, &target);
    /* A cure for "x.kdb.bz2" makes "x.kdb", and leaves the file itself alone. */
    if (!path_has_extension(path, ".kdb") && probe_open(exam, path).state != STATE_VALID) {
        extension = extension ? extension : name + strcspn(name, ".");
        place = exam_text(exam, "%.*s.kdb", (int)(extension - path), path);
    }
    if (place != path && is_present(place)) {
        report_note(exam, "passed-over", path, NULL, "MIOpen passes it over, and opens %s",
                    path_base(place));
        path = place;
    }
    const struct target *wanted = exam->targets.count == 1 ? exam->targets.items[0] : NULL;
    if (store_examine(exam, path, place, named ? &target : wanted, NULL) &&
        (!named || strcmp(path_base(path), path_base(name_for(exam, "/", &target))) != 0))
        report_note(exam, "other-name", path, NULL,
                    "MIOpen looks only for names such as gfx942130.kdb and gfx942.kdb, so it will "
                    "not find this one by itself");
}
