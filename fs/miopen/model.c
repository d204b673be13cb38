#include "miopen/model.h"

#include "base/filesystem.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/locate.h"
#include "miopen/places.h"
#include "miopen/private_cache.h"
#include "miopen/program.h"
#include "object/library.h"

#include <stdio.h>

#define RELEASE(major, minor, patch) (((major)*1000U + (minor)) * 1000U + (patch))
#define ROCM_5_0 RELEASE(2, 15, 0)
#define ROCM_5_6_OR_5_7 RELEASE(2, 20, 0)
#define ROCM_7_0 RELEASE(3, 5, 0)
#define VERSIONED_CUSTOM_CACHE RELEASE(3, 5, 2)

#define USUAL_TUNING "~/.config/miopen"

/* What decides between the rules of MIOpen's releases. */
struct era {
    unsigned release; /* 0 if unknown */
    bool tests_filesystem;
};

void model_free(struct model *model)
{
    char *const strings[] = {model->library,       model->identity,    model->version,
                             model->tuning_suffix, model->installed,   model->system,
                             model->cache,         model->tuning,      model->home,
                             model->temporary,     model->run_userdb,  model->tuning_spelling,
                             model->forced_search, model->rocfft_cache};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free(strings[i]);
    *model = (struct model){0};
}

/* An absent string proves something only in a library that has MIOpen's other strings. */
static enum model_build build_of(const struct library *library)
{
    if (library->signatures[SIGNATURE_EMBEDDED])
        return BUILD_EMBEDDED;
    if (!library->signatures[SIGNATURE_TUNING] || !library->version.parts[0][0])
        return BUILD_STOCK;
    if (!library->signatures[SIGNATURE_CACHE])
        return BUILD_NO_CACHE;
    return library->signatures[SIGNATURE_KERN_DB] ? BUILD_STOCK : BUILD_FILE_CACHE;
}

static bool read_library(struct model *model, struct library *library, struct error *err)
{
    AUTO_FREE char *private = locate_private(model->library);
    if (!library_read(private ? private : model->library, LIBRARY_MIOPEN, library, err))
        return false;
    model->build = build_of(library);
    /* A file cache's LoadBinary has the same symbol, but returns a path. */
    bool has_files = model->build == BUILD_FILE_CACHE ||
                     (model->build == BUILD_NO_CACHE && !library->signatures[SIGNATURE_KERN_DB]);
    model->exports_load = library->exports_load;
    model->exports_save = library->exports_save;
    model->can_attach = library_is_hookable(library) && !has_files;
    model->identity = strdup(library->build_id[0] ? library->build_id : library->digest);
    return allocated(model->identity, err);
}

static struct library_version read_header(const char *installed)
{
    static const char *const macros[] = {"MAJOR", "MINOR", "PATCH", "TWEAK"};
    struct library_version version = {0};
    AUTO_FREE char *path = text_format("%s/../../../include/miopen/version.h", installed);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return version;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        char macro[8] = "", value[sizeof version.parts[0]] = "";
        if (sscanf(line, "#define MIOPEN_VERSION_%7s %63[0-9A-Za-z._+-]", macro, value) < 1)
            continue;
        for (size_t i = 0; i < COUNT_OF(macros); i++)
            if (strcmp(macro, macros[i]) == 0)
                memcpy(version.parts[i], value, sizeof value);
    }
    fclose(file);
    return version;
}

/* ROCm 6.0 spells its version 3.00.0, and so names its tuning files, but its directory 3.0.0. */
static bool take_version(struct model *model, const struct library_version *version,
                         struct era *era, struct error *err)
{
    uint64_t numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!text_number(span_of(version->parts[i]), 10, 999, &numbers[i]))
            return true;
    unsigned major = (unsigned)numbers[0], minor = (unsigned)numbers[1];
    unsigned patch = (unsigned)numbers[2];
    era->release = RELEASE(major, minor, patch);
    model->version = text_format("%u.%u.%u.%s", major, minor, patch, version->parts[3]);
    model->tuning_suffix = text_format("HIP.%s_%s_%s_%s", version->parts[0], version->parts[1],
                                       version->parts[2], version->parts[3]);
    return allocated(model->version, err) && allocated(model->tuning_suffix, err);
}

static bool examine_library(const struct model_query *query, struct model *model, struct era *era,
                            struct error *err)
{
    model->origin = ORIGIN_GIVEN;
    model->library = query->library ? path_absolute(query->library)
                                    : locate_library(query->command, &model->gpus, &model->origin);
    if (query->library && !model->library)
        return fail_on_path(err, query->library);
    AUTO(library_free) struct library library = {0};
    if (model->library && !read_library(model, &library, err)) {
        if (query->library || err->code == ENOMEM)
            return false;
        model->unread = *err;
    }
    if (!take_version(model, &library.version, era, err))
        return false;
    model->installed = model->library ? locate_system(model->library, era->release < ROCM_5_0)
                                      : locate_system_alone();
    if (!model->version && model->installed) {
        struct library_version header = read_header(model->installed);
        if (!take_version(model, &header, era, err))
            return false;
    }
    era->tests_filesystem = era->release == ROCM_5_6_OR_5_7
                                ? library.signatures[SIGNATURE_NETWORK]
                                : !era->release || era->release > ROCM_5_6_OR_5_7;
    if (era->release)
        model->tries_bare_arch = era->tests_filesystem ? ANSWER_YES : ANSWER_NO;
    /* The change came within 3.5, with the class that SIGNATURE_CHECKER names. */
    if (era->release >= VERSIONED_CUSTOM_CACHE || library.signatures[SIGNATURE_CHECKER])
        model->adds_version = ANSWER_YES;
    else if (era->release && era->release < ROCM_7_0)
        model->adds_version = ANSWER_NO;
    return true;
}

/* MIOpen replaces every tilde, wherever it stands. */
static char *replace_tildes(const char *text, const char *home)
{
    AUTO_BUFFER struct buffer path = {0};
    for (; *text; text++)
        buffer_add(&path, *text == '~' ? span_of(home) : (struct span){text, 1});
    return path.failed ? NULL : STEAL(path.data);
}

static char *expand(const struct model *model, const char *text)
{
    AUTO_FREE char *path = replace_tildes(text, model->home);
    return path ? path_absolute(path) : NULL;
}

/* By MIOpen's list, which lacks GPFS, BeeGFS, WekaFS and every FUSE filesystem. */
static bool is_networked(const char *path)
{
    static const uint32_t magics[] = {
        0x6969 /* NFS */,      0x517b /* SMB */,        0xfe534d42 /* SMB2 */,
        0xff534d42 /* CIFS */, 0x73757245 /* Coda */,   0x7461636f /* OCFS2 */,
        0x5346414f /* AFS */,  0x0bd00bd0 /* Lustre */, 0x00c36400 /* CephFS */,
    };
    uint32_t magic = filesystem_magic(path);
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (magic == magics[i])
            return true;
    return false;
}

/* Takes `path`, in the home, and moves it off a network. `files` matches what MIOpen puts there. */
static char *divert(const struct model *model, const struct era *era, char *path, const char *files)
{
    if (!path || !era->tests_filesystem || !is_networked(path))
        return path;
    AUTO_FREE char *usual = path;
    AUTO_FREE char *nested = path_join(model->temporary, usual + strlen(model->home) + 1);
    AUTO_FREE char *loose = places_match(span_of(model->temporary), files);
    /* Within 3.5 the temporary directory itself gave way to a tree in it. Files tell which. */
    bool nests = model->adds_version == ANSWER_UNKNOWN
                     ? (nested && access(nested, F_OK) == 0) || (era->release && !loose)
                     : model->adds_version == ANSWER_YES;
    return nests ? STEAL(nested) : strdup(model->temporary);
}

char *model_cache_under(const struct model *model, const char *directory, bool *exact)
{
    *exact = model->adds_version == ANSWER_NO;
    if (*exact || !model->version)
        return strdup(directory);
    AUTO_FREE char *versioned = path_join(directory, model->version);
    *exact = !versioned || model->adds_version == ANSWER_YES || access(versioned, F_OK) == 0;
    return *exact ? STEAL(versioned) : strdup(directory);
}

static char *find_cache(struct model *model, const struct era *era)
{
    const char *custom = places_variable("MIOPEN_CUSTOM_CACHE_DIR");
    if (custom) {
        AUTO_FREE char *directory = expand(model, custom);
        return directory ? model_cache_under(model, directory, &model->cache_is_exact) : NULL;
    }
    AUTO_FREE char *usual =
        text_format("%s/.cache/miopen%s%s", model->home, model->version ? "/" : "",
                    model->version ? model->version : "");
    char *path = usual ? divert(model, era, strdup(usual), "/gfx*.ukdb") : NULL;
    model->cache_is_diverted = path && strcmp(path, usual) != 0;
    model->cache_is_exact = model->version || (path && strcmp(path, model->temporary) == 0);
    return path;
}

/* MIOpen reads neither XDG's variables nor the password file. */
static bool find_home(const struct model_query *query, struct model *model, const struct era *era)
{
    static const char *const names[] = {"TMPDIR", "TMP", "TEMP", "TEMPDIR"};
    const char *temporary = NULL, *home = query->home ? query->home : places_variable("HOME");
    for (size_t i = 0; i < COUNT_OF(names) && !temporary; i++)
        temporary = places_variable(names[i]);
    temporary = temporary ? temporary : "/tmp";
    if (!home || strcmp(home, "/") == 0)
        home = era->tests_filesystem ? temporary : "/tmp";
    model->temporary = path_absolute(temporary);
    model->home = path_absolute(home);
    return model->temporary && model->home;
}

static bool find_tuning(struct model *model, const struct era *era)
{
    const char *given = places_variable("MIOPEN_USER_DB_PATH"), *home = places_variable("HOME");
    AUTO_FREE char *usual = expand(model, given ? given : USUAL_TUNING);
    AUTO_FREE char *tidy_home = home ? path_absolute(home) : NULL;
    if (!usual)
        return false;
    model->tuning =
        given ? strdup(usual) : divert(model, era, strdup(usual), "/gfx*.{ufdb,udb}.txt");
    if (!model->tuning)
        return false;
    model->tuning_is_given = given != NULL;
    model->tuning_is_diverted = strcmp(model->tuning, usual) != 0;
    home = tidy_home && strcmp(tidy_home, model->home) == 0 ? home : model->home;
    char *spelling = model->tuning_spelling =
        model->tuning_is_diverted ? strdup(model->tuning)
                                  : replace_tildes(given ? given : USUAL_TUNING, home);
    for (size_t size = spelling ? strlen(spelling) : 0; size > 1 && spelling[size - 1] == '/';)
        spelling[--size] = '\0';
    return spelling != NULL;
}

static bool find_directories(struct model *model, const struct era *era)
{
    const char *system = places_variable("MIOPEN_SYSTEM_DB_PATH");
    model->system = system             ? expand(model, system)
                    : model->installed ? strdup(model->installed)
                                       : NULL;
    model->cache = find_cache(model, era);
    return (model->system || !(system || model->installed)) && model->cache &&
           find_tuning(model, era);
}

bool model_means_on(const char *value)
{
    static const char *const off[] = {"0", "no", "off", "false", "disable", "disabled"};
    for (size_t i = 0; value && i < COUNT_OF(off); i++)
        if (strcasecmp(value, off[i]) == 0)
            return false;
    return value && value[0];
}

bool model_forces_search(const char *setting)
{
    static const char *const forcing[] = {
        "MIOPEN_FIND_MODE=NORMAL",      "MIOPEN_FIND_ENFORCE=DB_UPDATE",
        "MIOPEN_FIND_ENFORCE=SEARCH",   "MIOPEN_FIND_ENFORCE=SEARCH_DB_UPDATE",
        "MIOPEN_FIND_ENFORCE=DB_CLEAN",
    };
    struct span value = span_of(setting), name = span_split(&value, '=');
    for (size_t i = 0; i < COUNT_OF(forcing); i++)
        if (strncmp(setting, forcing[i], name.size) == 0 && strcasecmp(setting, forcing[i]) == 0)
            return true;
    /* MIOpen reads a number with stoul, which ignores what follows it. */
    unsigned long number = value.data ? strtoul(value.data, NULL, 10) : 0;
    if ((span_is(name, "MIOPEN_FIND_MODE") && number == 1) ||
        (span_is(name, "MIOPEN_FIND_ENFORCE") && number >= 2 && number <= 5))
        return true;
    return (span_is(name, "MIOPEN_DEBUG_DISABLE_FIND_DB") ||
            span_is(name, "MIOPEN_DEBUG_DISABLE_USER_DB")) &&
           model_means_on(value.data);
}

static bool read_switches(struct model *model, struct error *err)
{
    const char *rocfft = getenv("ROCFFT_RTC_CACHE_PATH");
    model->cache_disabled = model_means_on(getenv("MIOPEN_DISABLE_CACHE"));
    char **setting = environ;
    while (*setting && !model_forces_search(*setting))
        setting++;
    return (!*setting || (model->forced_search = allocated(strdup(*setting), err))) &&
           (!rocfft || (model->rocfft_cache = allocated(strdup(rocfft), err)));
}

static bool answer(const struct model_query *query, struct model *model, struct error *err)
{
    struct era era = {0};
    model->gpus = gpus_find(KFD_TOPOLOGY);
    return read_switches(model, err) && examine_library(query, model, &era, err) &&
           ((find_home(query, model, &era) && find_directories(model, &era)) ||
            fail_errno(err, "cannot locate MIOpen's directories"));
}

bool model_ask(const struct model_query *query, struct model *model, struct error *err)
{
    AUTO(vector_free) struct vector settings = {0};
    if (query->command && !program_environment(query->command, &settings, err))
        return false;
    char **const own = environ;
    if (settings.count)
        environ = (char **)settings.items;
    bool ok = answer(query, model, err);
    if (settings.count)
        environ = own;
    if (ok)
        model->run_userdb = private_cache_userdb(model->identity);
    return ok;
}
