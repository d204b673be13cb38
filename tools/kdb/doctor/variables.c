#include "kdb/doctor/variables.h"

#include "base/nearest.h"
#include "base/path.h"
#include "kdb/doctor/cure.h"
#include "kdb/doctor/expect.h"
#include "kdb/doctor/probe.h"
#include "kdb/doctor/report.h"
#include "kdb/doctor/supply.h"
#include "tuning/name.h"

#define PREFIX "MIOPEN"
#define SHORTEST_STUB 14 /* as "MIOPEN_USER_DB"; shorter ones, such as MIOPEN_PATH, are others' */

/* Those that bear on a warm-up. */
static const struct variable {
    const char *name;
    bool is_harmful; /* so its misspelling is best removed */
} variables[] = {
    {"MIOPEN_CUSTOM_CACHE_DIR", false},
    {"MIOPEN_USER_DB_PATH", false},
    {"MIOPEN_SYSTEM_DB_PATH", false},
    {"MIOPEN_FIND_MODE", false},
    {"MIOPEN_FIND_ENFORCE", true},
    {"MIOPEN_DISABLE_CACHE", true},
    {"MIOPEN_DEBUG_DISABLE_FIND_DB", true},
    {"MIOPEN_DEBUG_DISABLE_USER_DB", true},
    {"MIOPEN_DEBUG_DISABLE_SYSTEM_DB", true},
};

/* Options of MIOpen's build, and other likely guesses. */
static const char *const guesses[][2] = {
    {"MIOPEN_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR"},
    {"MIOPEN_CUSTOM_CACHE_PATH", "MIOPEN_CUSTOM_CACHE_DIR"},
    {"MIOPEN_USER_CACHE_PATH", "MIOPEN_CUSTOM_CACHE_DIR"},
    {"MIOPEN_USER_CACHE_DIR", "MIOPEN_CUSTOM_CACHE_DIR"},
    {"MIOPEN_CACHE_PATH", "MIOPEN_CUSTOM_CACHE_DIR"},
    {"MIOPEN_DB_PATH", "MIOPEN_USER_DB_PATH"},
    {"MIOPEN_DEBUG_DISABLE_CACHE", "MIOPEN_DISABLE_CACHE"},
    {"MIOPEN_USER_DB_DIR", "MIOPEN_USER_DB_PATH"},
    {"MIOPEN_SYSTEM_DB_DIR", "MIOPEN_SYSTEM_DB_PATH"},
    {"MIOPEN_DISABLE_USERDB", "MIOPEN_DEBUG_DISABLE_USER_DB"},
    {"MIOPEN_DISABLE_SYSDB", "MIOPEN_DEBUG_DISABLE_SYSTEM_DB"},
    {"MIOPEN_DISABLE_FIND_DB", "MIOPEN_DEBUG_DISABLE_FIND_DB"},
};

static const struct variable *find_variable(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(variables); i++)
        if (strcmp(name, variables[i].name) == 0)
            return &variables[i];
    return NULL;
}

static const struct variable *guess_variable(const char *name)
{
    struct nearest nearest = nearest_begin(span_of(name));
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (strcmp(name, guesses[i][0]) == 0)
            return find_variable(guesses[i][1]);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        if (strlen(name) >= SHORTEST_STUB && span_starts(span_of(variables[i].name), name))
            return &variables[i];
        nearest_offer(&nearest, variables[i].name);
    }
    return find_variable(nearest.name);
}

static void report_misspelt(struct exam *exam, const char *name)
{
    const struct variable *meant = guess_variable(name);
    if (!meant)
        return;
    /* Then nothing is lost by it. */
    bool is_idle = meant->is_harmful || getenv(meant->name);
    report_remark(
        exam, !is_idle, "variable-misspelt", name,
        is_idle ? exam_text(exam, "unset %s", name)
                : exam_text(exam, "export %s=\"$%s\" && unset %s", meant->name, name, name),
        exam_text(exam, "is set, but MIOpen does not read it; the variable is %s", meant->name));
}

/* MIOpen takes any other value for a number. */
static bool is_valid(const struct exam *exam, const char *name, const char *value)
{
    const char *version = exam->model.version, *digits = value + strspn(value, " \t");
    if (strcasecmp(value, "FAST_HYBRID") == 0 && version && strverscmp(version, "2.16") < 0)
        return strcmp(name, "MIOPEN_FIND_MODE") == 0;
    static const char *const words[][2] = {
        {"MIOPEN_FIND_MODE", " NORMAL FAST HYBRID DYNAMIC_HYBRID TRUST_VERIFY TRUST_VERIFY_FULL "},
        {"MIOPEN_FIND_ENFORCE", " NONE DB_UPDATE SEARCH SEARCH_DB_UPDATE DB_CLEAN "}};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcmp(name, words[i][0]) != 0 || !value[0] || (*digits >= '0' && *digits <= '9'))
            continue;
        AUTO_FREE char *word = text_format(" %s ", value);
        return !word || strcasestr(words[i][1], word);
    }
    return true;
}

static void examine_setting(struct exam *exam, const char *setting, const char *name,
                            const char *value)
{
    const char *unset = exam_text(exam, "unset %s", name);
    if (!find_variable(name))
        report_misspelt(exam, name);
    else if (!is_valid(exam, name, value))
        report_finding(exam, "variable-invalid", name, unset,
                       "is '%.100s', which MIOpen does not know, so its first convolution fails",
                       value);
    else if (model_forces_search(setting))
        report_finding(
            exam, "search-forced", name, unset,
            "is %.100s, so MIOpen benchmarks each shape again in every process, whatever it "
            "has recorded. That is for tuning once, not for every run",
            value);
    else if (strcmp(name, "MIOPEN_DEBUG_DISABLE_SYSTEM_DB") == 0 && model_means_on(value))
        report_finding(exam, "records-disabled", name, unset,
                       "is set, so the newest MIOpen searches for what AMD's find and tuning files "
                       "would have told it");
    else if (strcmp(name, "MIOPEN_DISABLE_CACHE") == 0 && exam->model.cache_disabled)
        report_finding(exam, "cache-disabled", name, unset,
                       "is set, so MIOpen neither loads nor saves any kernel");
}

static bool is_amds_records(const char *name)
{
    struct tuning_name parts;
    return tuning_name_parse(name, &parts) && !parts.user;
}

/* The variable moves more than the stores. */
static void examine_system_path(struct exam *exam)
{
    const char *system = exam->model.system, *installed = exam->model.installed;
    AUTO(vector_free) struct vector records = {0}, own = {0};
    if (!system || !installed || strcmp(system, installed) == 0)
        return;
    list_directory(exam, installed, is_amds_records, &records);
    list_directory(exam, system, supply_is_store_name, &own);
    list_directory(exam, system, is_amds_records, &own);
    for (size_t i = 0; i < records.count; i++) {
        const char *name = path_base(records.items[i]);
        if (!targets_have(exam, name) || is_present(exam_text(exam, "%s/%s", system, name)))
            continue;
        report_finding(exam, "system-hidden", "MIOPEN_SYSTEM_DB_PATH",
                       own.count
                           ? exam_text(exam,
                                       "for f in %s/*; do test -e %s/\"${f##*/}\" || "
                                       "case $f in *.kdb*) ;; *) ln -s \"$f\" %s;; esac; done",
                                       quoted(exam, installed), quoted(exam, system),
                                       quoted(exam, system))
                           : "unset MIOPEN_SYSTEM_DB_PATH",
                       "leads to %s, which lacks the find and tuning files of %s, such as %s. So "
                       "MIOpen searches for what those would have told it",
                       system, installed, name);
        return;
    }
}

void variables_examine(struct exam *exam)
{
    examine_system_path(exam);
    for (char **setting = environ; *setting; setting++) {
        /* Only a name that a shell takes can be part of a cure. */
        size_t size =
            strspn(*setting, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
        if ((*setting)[size] == '=' && strncasecmp(*setting, PREFIX, 2) == 0)
            examine_setting(exam, *setting, exam_own(exam, strndup(*setting, size)),
                            *setting + size + 1);
    }
}
