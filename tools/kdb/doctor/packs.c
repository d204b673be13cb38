#include "kdb/doctor/packs.h"

#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/store.h"

static bool is_pack_name(const char *name)
{
    return path_has_extension(name, ".kdbz");
}

void packs_examine(struct exam *exam, const char *directory)
{
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, is_pack_name, &paths);
    report_note(exam, "pack-directory", directory, NULL, "a shared directory with %zu pack%s%s",
                paths.count, plural(paths.count),
                can_access(directory, R_OK | X_OK) ? "" : ": it is missing or out of reach");
    for (size_t i = 0; i < paths.count; i++) {
        struct probe probe = probe_open(exam, paths.items[i]);
        /* One that is gone was replaced by a compaction. */
        if (probe.state == STATE_PACK || probe.state == STATE_VALID || !is_present(probe.path) ||
            store_report_unread(exam, &probe))
            continue;
        /* Other nodes may be able to read a newer format. */
        const char *cure =
            probe.cause == CAUSE_NEWER_FORMAT ? NULL : cure_set_aside(exam, probe.path);
        report_finding(exam, "pack-unusable", probe.path, cure,
                       "%s, so its kernels are compiled again", probe.problem);
    }
}
