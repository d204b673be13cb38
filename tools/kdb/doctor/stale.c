#include "kdb/doctor/stale.h"

#include "base/digest.h"
#include "base/digest_set.h"
#include "kdb/cli/options.h"
#include "kdb/doctor/probe.h"

#define EVIDENCE_MIN 3 /* keys */

struct side {
    struct files files;
    struct digest_set sources; /* and each with the name of each option that its keys have */
};

static void side_free(struct side *side)
{
    files_close(&side->files);
    digest_set_free(&side->sources);
}

static uint64_t digest_of_name(const struct tree_file *file, struct span option)
{
    return digest_of(span_split(&option, '='), digest_of(file->name, 0));
}

/* Of the sources that `only` has, if there is one. */
static void learn_options(struct side *side, struct side *only)
{
    for (size_t i = 0; i < side->files.list.count; i++) {
        const struct tree_file *file = side->files.list.items[i];
        if (only && !digest_set_has(&only->sources, digest_of(file->name, 0)))
            continue;
        digest_set_add(&side->sources, digest_of(file->name, 0));
        for (struct span rest = file->args, option; options_next(&rest, &option);)
            digest_set_add(&side->sources, digest_of_name(file, option));
    }
}

/*
 * Of the key without the options that the other side never has, or 0 if those are half or more.
 * `*unknown` gets the first of them.
 */
static uint64_t digest_of_common(const struct tree_file *file, struct side *other,
                                 struct span *unknown)
{
    uint64_t digest = digest_of(file->name, 0);
    size_t all = 0, common = 0;
    for (struct span rest = file->args, option; options_next(&rest, &option); all++) {
        if (digest_set_has(&other->sources, digest_of_name(file, option))) {
            digest = digest_of(option, digest);
            common++;
        } else if (!unknown->data) {
            *unknown = option;
        }
    }
    return 2 * common > all ? digest : 0;
}

const char *stale_compare(struct exam *exam, const char *store, const char *user_database,
                          bool *is_mostly)
{
    AUTO(side_free) struct side user = {0}, system = {0};
    AUTO(digest_set_free) struct digest_set stored = {0}, outdated = {0};
    if (!probe_files(&user.files, user_database, QUERY_MIOPEN) ||
        user.files.list.count < EVIDENCE_MIN || !probe_files(&system.files, store, QUERY_MIOPEN))
        return NULL;
    learn_options(&user, NULL);
    learn_options(&system, &user);
    size_t compared = 0;
    for (size_t i = 0; i < system.files.list.count; i++) {
        const struct tree_file *file = system.files.list.items[i];
        struct span dropped = {0};
        if (!digest_set_has(&user.sources, digest_of(file->name, 0)))
            continue;
        *is_mostly = 2 * ++compared >= system.files.list.count;
        uint64_t common = digest_of_common(file, &user, &dropped);
        if (common)
            digest_set_add(dropped.data ? &outdated : &stored, common);
    }
    size_t comparable = 0, twins = 0;
    struct span example = {0};
    for (size_t i = 0; i < user.files.list.count; i++) {
        const struct tree_file *file = user.files.list.items[i];
        struct span added = {0};
        uint64_t common = digest_of_common(file, &system, &added);
        comparable += digest_set_has(&system.sources, digest_of(file->name, 0));
        /* The very same key is an override, or was compiled before the store came. */
        if (digest_set_has(&stored, common) ? !added.data : !digest_set_has(&outdated, common))
            continue;
        twins++;
        example = example.data ? example : added;
    }
    if (twins < EVIDENCE_MIN || 2 * twins < comparable)
        return NULL;
    return exam_text(
        exam,
        "%zu kernels that MIOpen has compiled into %s are in it too, but for an option that %s",
        twins, user_database,
        example.data ? exam_text(exam, "none of its keys has, such as %.*s", SPAN_BRIEF(example))
                     : "MIOpen no longer gives");
}
