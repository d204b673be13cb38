/* kdb doctor: decides which library, directories and files to examine, in that order. */
#include "kdb/doctor/doctor.h"

#include "base/nearest.h"
#include "base/path.h"
#include "base/text.h"
#include "kdb/cli/command.h"
#include "miopen/locate.h"
#include "miopen/places.h"
#include "object/library.h"

static void check_switch(struct exam *exam)
{
    static const char *const off[] = {"0", "no", "off", "false", "disable", "disabled"};
    const char *value = places_variable("MIOPEN_DISABLE_CACHE");
    for (size_t i = 0; value && i < COUNT_OF(off); i++)
        value = strcasecmp(value, off[i]) == 0 ? NULL : value;
    if (value)
        report_finding(exam, "cache-disabled", "MIOPEN_DISABLE_CACHE",
                       "is set, so MIOpen neither loads nor saves any kernel",
                       "unset MIOPEN_DISABLE_CACHE");
}

/* A library looks under its own prefix, even if nothing is installed there. */
static const char *system_directory(struct exam *exam, const struct places *places)
{
    if (exam->expected_place && !exam->expected_in_cache)
        return exam->expected_place;
    if (places_variable("MIOPEN_SYSTEM_DB_PATH") || !exam->library)
        return keep_optional(exam, places->system ? strdup(places->system) : NULL);
    const char *found = keep_optional(exam, locate_db_directory(exam->library));
    const char *lib = keep(exam, path_directory(exam->library));
    return found ? found : say(exam, "%s/share/miopen/db", keep(exam, path_directory(lib)));
}

static const char *cache_directory(struct exam *exam, const struct places *places,
                                   const char *system)
{
    if (exam->expected_place && exam->expected_in_cache)
        return exam->expected_place;
    /* The version in `places` is that of its own installation, which a wheel need not share. */
    const char *parent = keep(exam, path_directory(places->user));
    bool other_version = system && places->system && strcmp(system, places->system) != 0 &&
                         !places_variable("MIOPEN_CUSTOM_CACHE_DIR") &&
                         span_ends(span_of(parent), "/.cache/miopen");
    return other_version ? parent : keep(exam, strdup(places->user));
}

static bool examine_machine(struct exam *exam, struct error *err)
{
    AUTO(places_free) struct places places = {0};
    if (!places_find("", &places, err))
        return false;
    const char *system = system_directory(exam, &places);
    const char *cache = cache_directory(exam, &places, system);
    AUTO(vector_free) struct vector ranks = {0};
    ranks_list(exam, cache, &ranks);
    check_switch(exam);
    if (system)
        system_examine(exam, system, &ranks);
    else
        report_finding(exam, "no-miopen", "MIOpen",
                       "was found neither in /opt/rocm nor in a PyTorch wheel. Activate the job's "
                       "Python environment, set ROCM_PATH, or give --miopen or a SOURCE",
                       NULL);
    user_examine(exam, cache, true);
    return true;
}

/* A directory is a user cache if it has user databases, or MIOpen's version directories. */
static void examine_directory(struct exam *exam, const char *path)
{
    AUTO(vector_free) struct vector stores = {0};
    AUTO(vector_free) struct vector names = {0};
    supply_list(exam, path, &stores);
    list_directory(exam, path, ".", &names);
    bool is_cache = exam->expected_in_cache;
    for (size_t i = 0; i < names.count; i++)
        is_cache |= path_has_extension(names.items[i], ".ukdb") ||
                    strchr("0123456789", path_base(names.items[i])[0]);
    if (stores.count || !is_cache)
        system_examine(exam, path, NULL);
    if (is_cache)
        user_examine(exam, path, false);
}

static bool is_library(const char *path)
{
    struct error ignored;
    AUTO(library_free) struct library library = {0};
    return library_read(path, LIBRARY_LINKS, &library, &ignored) ||
           span_starts(span_of(path_base(path)), "libMIOpen");
}

static bool fail_missing(struct exam *exam, const char *path, struct error *err)
{
    error_set_errno(err, NULL, "%s", path);
    const char *directory = keep(exam, path_directory(path));
    AUTO(vector_free) struct vector paths = {0};
    list_directory(exam, directory, "", &paths);
    struct nearest nearest = nearest_begin(span_of(path_base(path)));
    for (size_t i = 0; i < paths.count; i++)
        nearest_offer(&nearest, path_base(paths.items[i]));
    return nearest_suggest(&nearest, keep(exam, path_join(directory, "")), err);
}

static bool examine_part(struct exam *exam, const char *part, bool expects, struct error *err)
{
    const char *path = keep(exam, path_absolute(part));
    struct stat status;
    bool embedded = false;
    if (lstat(path, &status) != 0 && errno != EACCES)
        return fail_missing(exam, path, err);
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        examine_directory(exam, path);
    } else if (is_library(path)) {
        return library_examine(exam, path, &embedded, err) &&
               (embedded || !expects || examine_machine(exam, err));
    } else if (path_has_extension(path, ".ukdb")) {
        user_examine_file(exam, path);
    } else {
        system_examine_file(exam, path);
        if (expects)
            system_examine(exam, keep(exam, path_directory(path)), NULL);
    }
    return true;
}

static bool examine_source(struct exam *exam, const char *text, bool expects, struct error *err)
{
    if (is_present(text))
        return examine_part(exam, text, expects, err);
    if (!text[strspn(text, ":")])
        return fail(err, EINVAL,
                    "SOURCE is empty" REMEDY "give a store or a directory, or leave it out");
    AUTO_BUFFER struct buffer part = {0};
    for (const char *at = text;; at++) {
        if (*at && *at != ':') {
            at += at[0] == '\\' && at[1] == ':';
            buffer_add(&part, (struct span){at, 1});
            continue;
        }
        if (!buffer_ok(&part, err) || (part.size && !examine_part(exam, part.data, expects, err)))
            return false;
        buffer_free(&part);
        if (!*at)
            return true;
    }
}

static bool examine(struct exam *exam, const struct call *call, struct error *err)
{
    const char *source = call->operands[0], *given = call_option(call, "miopen");
    source = source && strcmp(source, "auto") != 0 ? source : NULL;
    char *const no_command[] = {NULL};
    const char *library = given    ? keep(exam, path_absolute(given))
                          : source ? NULL
                                   : keep_optional(exam, locate_miopen(no_command));
    bool embedded = false;
    if (library && !library_examine(exam, library, &embedded, err)) {
        if (given)
            return false;
        report_note(exam, "library-unread", library,
                    say(exam, "not examined (%s)", error_message(err).text), NULL);
        refuse(err, 0);
    }
    /* No file makes any difference to an embedded build, so to mend one would mislead. */
    if (embedded)
        return true;
    return source ? examine_source(exam, source, call_option(call, "expect") != NULL, err)
                  : examine_machine(exam, err);
}

static int doctor(const struct call *call, struct error *err)
{
    AUTO(exam_free) struct exam exam = {0};
    const char *expect = call_option(call, "expect"), *temporary = places_variable("TMPDIR");
    const char *home = keep_optional(&exam, places_home());
    exam.temporary = keep(&exam, path_absolute(temporary ? temporary : "/tmp"));
    exam.home = home ? home : exam.temporary;
    if (!expect)
        expect_from_sysfs(&exam);
    else if (!expect_parse(&exam, expect, err))
        return EXIT_WRONG_CALL;
    if (!examine(&exam, call, err) || !report_print(&exam, call_option(call, "json") != NULL, err))
        return EXIT_FAILURE;
    refuse(err, 0);
    return report_count(&exam) ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Say why MIOpen is compiling again, and how to cure it",
    .usage = "[SOURCE] [--expect NAME] [--miopen LIB] [--json]",
    .details =
        "With no SOURCE it looks where MIOpen looks, so run it as the job's user and in the\n"
        "job's environment. SOURCE may also be a libMIOpen.so. It changes nothing, and\n"
        "exits 1 if it finds a problem.\n",
    .example = "  kdb doctor\n"
               "  kdb doctor --expect gfx90878.kdb\n",
    .options = {{"expect", "NAME", "the file that MIOpen wants, or its whole warning", 0},
                {"miopen", "LIB", "the libMIOpen.so that the job loads", 0},
                {"json", NULL, "report as JSON", 0}},
    .max_operands = 1,
    .function = doctor,
};
