#include "kdb/verify/records.h"

#include "kdb/cli/record_source.h"

static void on_fault(void *context, const struct tuning_fault *fault)
{
    static const enum effect effects[] = {[LINE_IGNORED] = EFFECT_IGNORED,
                                          [LINE_BOGUS] = EFFECT_MISLEADS,
                                          [LINE_FAILS] = EFFECT_THROWS,
                                          [LINE_FOREIGN] = EFFECT_THROWS};
    struct report *report = context;
    report->records += !fault->is_kept;
    report_add(report, (struct finding){effects[fault->effect], fault->path, fault->cause,
                                        .line = fault->number, .key = fault->key});
}

static bool on_unusable(void *context, const struct error *why)
{
    report_add(context, (struct finding){EFFECT_UNUSABLE, why->path, .cause = why->reason});
    return true;
}

bool verify_records(const char *text, struct report *report, char **kernels, struct error *err)
{
    AUTO(record_source_close)
    struct record_source source = {.listener = {on_fault, report}, .on_unusable = on_unusable};
    if (!record_source_open(&source, text, err))
        return false;
    report->record_files = source.files;
    report->records += tuning_count(&source.set);
    *kernels = STEAL(source.kernels);
    return true;
}
