#include "kdb/doctor/library.h"

#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "miopen/places.h"
#include "object/library.h"

static bool is_served(void)
{
    const char *preload = places_variable("LD_PRELOAD"), *mount = places_variable("KDBFS_MOUNT");
    return preload && strstr(preload, "libkdbfs-preload") && mount && can_access(mount, X_OK);
}

static void report_attachment(struct exam *exam, const char *path, const struct library *library)
{
    if (library_is_hookable(library)) {
        report_note(exam, "can-attach", path, NULL,
                    "the preloaded library can attach, because it exports miopen::LoadBinary and "
                    "miopen::SaveBinary");
        return;
    }
    const char *hidden = library->exports_load   ? "miopen::SaveBinary"
                         : library->exports_save ? "miopen::LoadBinary"
                                                 : "miopen::LoadBinary or miopen::SaveBinary";
    report_note(exam, "cannot-attach", path, NULL,
                "the preloaded library cannot attach, because it does not export %s", hidden);
}

static void report_embedded(struct exam *exam, const char *path, const struct library *library)
{
    const char *cause = "an embedded build: it opens no .kdb file, whatever is installed, and "
                        "keeps new kernels in memory, so every run compiles them again";
    if (!library_is_hookable(library))
        report_finding(exam, "embedded-hidden", path, NULL,
                       "%s. Nothing can serve this one: install a PyTorch or MIOpen that "
                       "was built without MIOPEN_EMBED_DB",
                       cause);
    else if (is_served())
        report_note(exam, "embedded-served", path, NULL,
                    "an embedded build, which the preloaded library serves here");
    else
        report_finding(
            exam, "embedded", path,
            exam_text(exam, "kdb run --miopen %s -- \"${SHELL:-sh}\"", quoted(exam, path)),
            "%s. Start your jobs in the shell that the cure opens, or put a "
            "job's command in its place",
            cause);
    if (places_variable("MIOPEN_SYSTEM_DB_PATH"))
        report_finding(exam, "embedded-system-path", "MIOPEN_SYSTEM_DB_PATH",
                       "unset MIOPEN_SYSTEM_DB_PATH",
                       "an embedded build gains nothing by it, and that of ROCm 4.2 throws when it "
                       "finds a .kdb file there");
}

bool library_examine(struct exam *exam, const char *path, bool *embedded, struct error *err)
{
    AUTO(library_free) struct library library = {0};
    if (!library_read(path, LIBRARY_MIOPEN, &library, err))
        return false;
    if (!library.embedded && !library.exports_load && !library.exports_save &&
        !strstr(library.soname ? library.soname : path_base(path), "MIOpen"))
        return fail_at(err, EINVAL, path, "not MIOpen's library" REMEDY "give a libMIOpen.so");
    exam->library = path;
    *embedded = library.embedded;
    if (library.embedded)
        report_embedded(exam, path, &library);
    else
        report_note(
            exam, "library", path, NULL,
            "not an embedded build: it reads its kernels from disk and needs no preloading");
    report_attachment(exam, path, &library);
    return true;
}
