#include "kdb/run/loaded.h"

#include "base/clock.h"
#include "base/dirlist.h"
#include "base/log.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/text.h"
#include "kdb/run/identity.h"
#include "kdb/run/mapped.h"
#include "object/library.h"
#include "preload/audit.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define INTERVAL_MIN (20 * MILLISECOND)
#define INTERVAL_MAX (2 * SECOND)
#define REST_PER_SCAN 100 /* so looking takes at most one percent of one core */

void loaded_open(struct loaded *loaded, const struct run_config *config, const char *scratch,
                 const char *program)
{
    *loaded = (struct loaded){.config = config, .directory = path_join(scratch, LOADED_DIRECTORY)};
    if (loaded->directory && mkdir(loaded->directory, 0700) != 0)
        free(STEAL(loaded->directory));
    /* One that is linked statically cannot say so itself. */
    struct error ignored;
    if (audit_is_launcher(path_base(program)))
        vector_adopt(&loaded->records, text_format("%c%s", RECORD_LAUNCHER, path_base(program)),
                     &ignored);
}

void loaded_free(struct loaded *loaded)
{
    free(STEAL(loaded->directory));
    vector_free_items(&loaded->records);
}

/* The text of the first such record, or NULL. A NULL `text` matches any. */
static const char *find(const struct loaded *loaded, enum record_kind kind, const char *text)
{
    for (size_t i = 0; i < loaded->records.count; i++) {
        const char *record = loaded->records.items[i];
        if (record[0] == (char)kind && (!text || strcmp(record + 1, text) == 0))
            return record + 1;
    }
    return NULL;
}

static void add(struct loaded *loaded, enum record_kind kind, const char *text)
{
    struct error ignored;
    if (!find(loaded, kind, text))
        vector_adopt(&loaded->records, text_format("%c%s", kind, text), &ignored);
}

static void read_records(struct loaded *loaded)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector names = {0};
    AUTO_CLOSE int fd = loaded->directory ? open(loaded->directory, O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd >= 0)
        dirlist_read(fd, loaded->directory, "*", &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        char record[PATH_MAX + 1] = "";
        if (readlinkat(fd, names.items[i], record, PATH_MAX) > 0)
            add(loaded, (enum record_kind)record[0], record + 1);
    }
}

/* False if it cannot be read. */
static bool compare_build(const char *path, const char *build, bool *same)
{
    struct error ignored;
    AUTO(library_free) struct library links = {0}, whole = {0};
    AUTO_FREE char *private = locate_private(path);
    path = private ? private : path;
    if (!library_read(path, LIBRARY_LINKS, &links, &ignored) ||
        (!links.build_id[0] && !library_read(path, LIBRARY_MIOPEN, &whole, &ignored)))
        return false;
    *same = strcmp(links.build_id[0] ? links.build_id : whole.digest, build) == 0;
    return true;
}

/* The first of these NUL-terminated variables that starts with `prefix`, or NULL. */
static const char *find_variable(struct span variables, struct span prefix)
{
    while (variables.data) {
        struct span variable = span_split(&variables, '\0');
        if (span_equal(span_head(variable, prefix.size), prefix))
            return variable.data;
    }
    return NULL;
}

/* What the auditor would have recorded. */
static void add_changes(struct loaded *loaded, struct span variables)
{
    for (struct span rest = variables; rest.data;) {
        const char *variable = span_split(&rest, '\0').data;
        const char *given = audit_after(variable, AUDIT_GIVEN);
        if (audit_is_watched(variable))
            add(loaded, RECORD_CHANGED, variable);
        if (!given)
            continue;
        AUTO_FREE char *name = strndup(given, strcspn(given, "="));
        const char *now =
            find_variable(variables, span_head(span_of(given), strcspn(given, "=") + 1));
        if (name && !(now && (strcmp(now, given) == 0 || strstr(now, PRELOAD_LIBRARY))))
            add(loaded, RECORD_CHANGED, now ? now : name);
    }
}

static void judge_mapped(void *context, const char *root, const char *library,
                         struct span variables)
{
    struct loaded *loaded = context;
    const struct run_config *config = loaded->config;
    const char *cache = find_variable(variables, span_of("MIOPEN_CUSTOM_CACHE_DIR="));
    bool has_userdb = cache && path_is_under(strchr(cache, '=') + 1, config->userdb);
    bool was_given = find_variable(variables, span_of(AUDIT_GIVEN "MIOPEN_CUSTOM_CACHE_DIR="));
    if (!has_userdb && !was_given) {
        bool cleared = !find_variable(variables, span_of(AUDIT_PREFIX));
        /* One that was audited up to its MIOpen has said why already. */
        if (!find(loaded, RECORD_OTHER, library))
            add(loaded, cleared ? RECORD_UNREACHED : RECORD_WITHHELD, library);
        return;
    }
    enum record_kind if_other = has_userdb ? RECORD_MIXED : RECORD_OTHER;
    bool same = !config->expected || find(loaded, RECORD_EXPECTED, library);
    AUTO_FREE char *path = text_format("%s%s", root, library);
    if (!same &&
        (!path || find(loaded, if_other, library) || !compare_build(path, config->expected, &same)))
        return;
    add(loaded, same ? RECORD_EXPECTED : if_other, library);
    if (same)
        add_changes(loaded, variables);
}

static bool has_blind_spot(const struct loaded *loaded)
{
    return !loaded->audited || find(loaded, RECORD_LAUNCHER, NULL) ||
           find(loaded, RECORD_UNAUDITED, NULL);
}

enum loaded_verdict loaded_verdict(struct loaded *loaded)
{
    read_records(loaded);
    if (find(loaded, RECORD_MIXED, NULL))
        return LOADED_MIXED;
    if (find(loaded, RECORD_EXPECTED, NULL))
        return LOADED_EXPECTED;
    if (find(loaded, RECORD_OTHER, NULL))
        return LOADED_OTHER;
    return has_blind_spot(loaded) ? LOADED_UNKNOWN : LOADED_NONE;
}

const char *loaded_library(const struct loaded *loaded)
{
    return find(loaded, RECORD_EXPECTED, NULL);
}

static void report_library(const struct loaded *loaded, enum record_kind kind, const char *library)
{
    const struct run_config *config = loaded->config;
    AUTO_BUFFER struct buffer option = {0};
    buffer_add_text(&option, "add --miopen ");
    shell_quote(&option, library);
    const char *add_it = buffer_span(&option).data;
    const char *expected = config->library    ? config->library
                           : config->expected ? "the MIOpen of this userdb"
                                              : NULL;
    if (kind == RECORD_WITHHELD)
        log_warning("the command loaded %s in a process that kdb cannot audit, so that keeps its "
                    "own cache; to serve it, %s",
                    library, add_it);
    else if (kind == RECORD_OTHER)
        log_warning("the command loaded %s%s%s, so that runs as it would without kdb; to serve it, "
                    "%s",
                    library, expected ? ", not " : ", which kdb had not found",
                    expected ? expected : "", add_it);
    else if (kind == RECORD_MIXED)
        log_warning("the command loaded %s, not %s, and kdb could not keep the two apart: %s may "
                    "now hold kernels of both; next time, %s",
                    library, expected, config->userdb, add_it);
    else if (kind == RECORD_OWN_FILES)
        log_warning(
            "%s has a db directory of its own, which it keeps, so it gets none of the stores "
            "that kdb serves; to serve both, %s",
            library, add_it);
    else if (kind == RECORD_UNREACHED)
        log_warning("a process loaded %s without kdb's variables, so it runs as it would without "
                    "kdb; pass them on, or start kdb run after they are cleared or set",
                    library);
    else if (kind == RECORD_EXPECTED && !config->library)
        log_info("the command loaded %s; to start from its own cache too, %s", library, add_it);
}

/* Whether MIOPEN_USER_DB_PATH, with this value or none, leads where kdb looks. */
static bool is_tuning_directory(const struct run_config *config, const char *value)
{
    if (!value || !value[0])
        return !config->tuning_is_ours && !config->model.tuning_is_given;
    AUTO_FREE char *home =
        value[0] == '~' ? text_format("%s%s", config->model.home, value + 1) : NULL;
    AUTO_FREE char *path = path_absolute(home ? home : value);
    return path && strcmp(path, config->tuning) == 0;
}

static bool is_home(const struct run_config *config, const char *value)
{
    AUTO_FREE char *path = value ? path_absolute(value) : NULL;
    return path && strcmp(path, config->model.home) == 0;
}

/* `setting` is NAME=value, or NAME. NULL if that does no harm. */
static const char *cost_of(const struct run_config *config, const char *setting)
{
    struct span value = span_of(setting), name = span_split(&value, '=');
    if (span_is(name, "MIOPEN_DISABLE_CACHE"))
        return model_means_on(value.data) && !config->model.cache_disabled
                   ? "its MIOpen loads and saves no kernel; unset it"
                   : NULL;
    if (span_is(name, "MIOPEN_USER_DB_PATH"))
        return is_tuning_directory(config, value.data)
                   ? NULL
                   : "kdb neither keeps, shares nor counts its find and tuning results; set it "
                     "before kdb run instead";
    if (span_is(name, "HOME"))
        return config->tuning_is_ours || config->model.tuning_is_given ||
                       is_home(config, value.data)
                   ? NULL
                   : "kdb serves no cache from that home, and neither shares nor counts the find "
                     "and tuning results there; set it before kdb run instead";
    if (model_forces_search(setting))
        return config->model.forced_search ? NULL : FORCED_SEARCH;
    if (audit_is_watched(setting) || span_is(name, "ROCFFT_RTC_CACHE_PATH"))
        return NULL;
    bool is_for_preload = span_is(name, "LD_PRELOAD") || span_is(name, "KDBFS_MOUNT");
    if (is_for_preload != config->embedded)
        return NULL;
    if (is_for_preload)
        return "its MIOpen gets no kernel from kdb, and saves none there; keep what kdb put in "
               "the variable";
    return span_is(name, "MIOPEN_SYSTEM_DB_PATH")
               ? "its MIOpen gets none of the stores that kdb serves; set it before kdb run instead"
               : "kdb neither keeps nor shares what its MIOpen saves; set it before kdb run "
                 "instead";
}

/* Once for each variable, though each rank may have set its own value. */
static void report_change(const struct loaded *loaded, const char *record)
{
    for (size_t i = 0; i < loaded->reported; i++) {
        const char *earlier = loaded->records.items[i];
        if (strncmp(earlier, record, strcspn(record, "=")) == 0 &&
            cost_of(loaded->config, earlier + 1))
            return;
    }
    const char *cost = cost_of(loaded->config, record + 1);
    if (cost)
        log_warning("the command %s %s, so %s", strchr(record, '=') ? "set" : "unset", record + 1,
                    cost);
}

void loaded_report(struct loaded *loaded)
{
    for (; loaded->config && loaded->reported < loaded->records.count; loaded->reported++) {
        const char *record = loaded->records.items[loaded->reported];
        if (record[0] == RECORD_CHANGED)
            report_change(loaded, record);
        else
            report_library(loaded, (enum record_kind)record[0], record + 1);
    }
}

struct sight loaded_sight(const struct loaded *loaded)
{
    const struct run_config *config = loaded->config;
    struct sight sight = {.saw_miopen = find(loaded, RECORD_EXPECTED, NULL) != NULL};
    bool escaped = loaded->withheld || (!sight.saw_miopen && find(loaded, RECORD_LAUNCHER, NULL));
    for (size_t i = 0; i < loaded->records.count; i++) {
        const char *record = loaded->records.items[i], *text = record + 1;
        escaped |= strchr((const char[]){RECORD_OTHER, RECORD_MIXED, RECORD_UNREACHED,
                                         RECORD_WITHHELD, '\0'},
                          record[0]) != NULL;
        if (record[0] != RECORD_CHANGED || !cost_of(config, text) ||
            audit_after(text, "MIOPEN_SYSTEM_DB_PATH"))
            continue;
        bool of_searches = model_forces_search(text) || audit_after(text, "MIOPEN_USER_DB_PATH") ||
                           audit_after(text, "HOME");
        sight.hides_searches |= of_searches;
        sight.hides_compiles |= !of_searches;
    }
    sight.hides_compiles |= escaped || !identity_keeps_kernels(config);
    sight.hides_searches |= escaped || config->model.forced_search;
    return sight;
}

void loaded_remark(const struct loaded *loaded, struct buffer *line)
{
    if (find(loaded, RECORD_EXPECTED, NULL) || find(loaded, RECORD_OTHER, NULL) ||
        find(loaded, RECORD_MIXED, NULL) || find(loaded, RECORD_UNREACHED, NULL) ||
        find(loaded, RECORD_WITHHELD, NULL))
        return;
    const char *launcher = find(loaded, RECORD_LAUNCHER, NULL);
    const char *unaudited = find(loaded, RECORD_UNAUDITED, NULL);
    if (launcher)
        buffer_printf(
            line,
            "; saw no process load MIOpen: kdb's variables may not reach the container or "
            "command that %s starts, so put kdb run inside it",
            launcher);
    else if (unaudited || !loaded->audited)
        buffer_printf(line, "; cannot tell whether %s loaded MIOpen",
                      unaudited ? unaudited : "the command");
    else
        buffer_add_text(line, "; saw no process load MIOpen (in a container or a cleared "
                              "environment, it needs its own kdb run)");
}

int64_t loaded_poll(struct loaded *loaded)
{
    int64_t left = loaded->due - clock_steady();
    if (left > 0)
        return left;
    int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    /* A script may have replaced LD_AUDIT, so none is a reason to look too. */
    if (loaded->config && (loaded_verdict(loaded) == LOADED_NONE || has_blind_spot(loaded)))
        mapped_scan(judge_mapped, loaded);
    loaded_report(loaded);
    int64_t rest = (clock_read(CLOCK_THREAD_CPUTIME_ID) - start) * REST_PER_SCAN;
    loaded->interval += loaded->interval < INTERVAL_MAX ? INTERVAL_MIN : 0;
    left = rest > loaded->interval ? rest : loaded->interval;
    loaded->due = clock_steady() + left;
    return left;
}
