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

static void report_attachment(struct exam *exam, const struct model *model)
{
    if (model->can_attach) {
        report_note(exam, "can-attach", model->library, NULL,
                    "the preloaded library can attach, because it exports miopen::LoadBinary and "
                    "miopen::SaveBinary");
        return;
    }
    const char *why = "does not export miopen::LoadBinary or miopen::SaveBinary";
    if (model->exports_load)
        why = model->exports_save ? "has a miopen::LoadBinary that returns a file"
                                  : "does not export miopen::SaveBinary";
    else if (model->exports_save)
        why = "does not export miopen::LoadBinary";
    report_note(exam, "cannot-attach", model->library, NULL,
                "the preloaded library cannot attach, because it %s", why);
}

static void report_storeless(struct exam *exam)
{
    bool embedded = exam->model.build == BUILD_EMBEDDED;
    const char *name = embedded ? "an embedded build" : "a build whose cache is compiled out";
    const char *path = exam->model.library;
    const char *cause = exam_text(exam,
                                  "%s: it opens no .kdb file, whatever is installed, and "
                                  "keeps new kernels in memory, so every run compiles them again",
                                  name);
    if (!exam->model.can_attach)
        report_finding(exam, embedded ? "embedded-hidden" : "no-cache-hidden", path, NULL,
                       "%s. Nothing can serve this one: install a PyTorch or MIOpen that "
                       "was built %s",
                       cause, embedded ? "without MIOPEN_EMBED_DB" : "with its cache");
    else if (is_served())
        report_note(exam, embedded ? "embedded-served" : "no-cache-served", path, NULL,
                    "%s, which the preloaded library serves here", name);
    else
        report_finding(
            exam, embedded ? "embedded" : "no-cache", path,
            exam_text(exam, "kdb run --miopen %s -- \"${SHELL:-sh}\"", quoted(exam, path)),
            "%s. Start your jobs in the shell that the cure opens, or put a "
            "job's command in its place",
            cause);
    if (embedded && places_variable("MIOPEN_SYSTEM_DB_PATH"))
        report_finding(exam, "embedded-system-path", "MIOPEN_SYSTEM_DB_PATH",
                       "unset MIOPEN_SYSTEM_DB_PATH",
                       "an embedded build gains nothing by it, and that of ROCm 4.2 throws when it "
                       "finds a .kdb file there");
}

static bool is_miopen(const struct model *model)
{
    struct error ignored;
    AUTO(library_free) struct library links = {0};
    library_read(model->library, LIBRARY_LINKS, &links, &ignored);
    return model->build != BUILD_STOCK || model->exports_load || model->exports_save ||
           strstr(links.soname ? links.soname : path_base(model->library), "MIOpen");
}

bool library_examine(struct exam *exam, struct error *err)
{
    const struct model *model = &exam->model;
    if (model->unread.code) {
        *err = model->unread;
        return false;
    }
    if (!is_miopen(model))
        return fail_at(err, EINVAL, model->library,
                       "not MIOpen's library" REMEDY "give a libMIOpen.so");
    if (model_needs_preload(model))
        report_storeless(exam);
    else if (model->build == BUILD_FILE_CACHE)
        report_note(exam, "file-cache", model->library, NULL,
                    "a file-cache build: it keeps a file for each kernel, and opens no store");
    else
        report_note(exam, "library", model->library, NULL, "version %s, not an embedded build",
                    model->version ? model->version : "unknown");
    report_attachment(exam, model);
    return true;
}
