#include "kdb/run/identity.h"

#include "base/cleanup.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/locate.h"
#include "miopen/places.h"
#include "object/library.h"
#include "source/folder.h"

#include <linux/limits.h>

bool identity_check_tag(const char *tag, struct error *err)
{
    bool plain = tag[0] != '.' && strlen(tag) <= NAME_MAX && !folder_is_user_database(tag);
    for (const char *at = tag; *at; at++)
        plain &= *at != '/' && !text_is_control(*at);
    return plain ||
           fail(err, EINVAL,
                "--tag %.200s: a tag names one directory, so it has at most %d bytes, no '/' "
                "or control character, no '.' at the start and no '.ukdb' at the end",
                tag, NAME_MAX);
}

static bool read_library(struct run_config *config, struct error *err)
{
    AUTO(library_free) struct library library = {0};
    if (!library_read(config->library, LIBRARY_MIOPEN, &library, err))
        return false;
    config->embedded = library.embedded;
    config->hookable = library_is_hookable(&library);
    if (!config->identity)
        config->identity = strdup(library.build_id[0] ? library.build_id : library.digest);
    if (config->embedded && !config->hookable)
        log_warning("%s: an embedded build that hides its cache functions; no kernel can be served "
                    "to it or saved from it",
                    config->library);
    return allocated(config->identity, err);
}

/* As MIOpen does, this lets the variable move the directory. */
static char *find_sysdb(const char *library)
{
    char *found = NULL;
    const char *given = places_variable("MIOPEN_SYSTEM_DB_PATH");
    if (given)
        found = places_match(span_of(given), "/");
    if (found || library)
        return found ? found : locate_db_directory(library);
    struct error ignored;
    AUTO(places_free) struct places places = {0};
    return places_find("", &places, &ignored) && places.system
               ? places_match(span_of(places.system), "/")
               : NULL;
}

bool identity_find(struct run_config *config, char *const *command, const char *library,
                   const char *tag, struct error *err)
{
    config->identity = tag ? strdup(tag) : NULL;
    config->library = library ? path_absolute(library) : locate_miopen(command);
    if ((tag && !config->identity) || (library && !config->library))
        return fail_errno(err, "cannot read the options");
    if (config->library && !read_library(config, err)) {
        error_remedy(err, "give --miopen the libMIOpen.so that the command loads");
        return false;
    }
    config->sysdb = find_sysdb(config->library);
    return true;
}

char *identity_own_file(const char *name, const char *places)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        self = realpath(program_invocation_name, NULL);
    AUTO_FREE char *directory = self ? path_directory(self) : NULL;
    AUTO_FREE char *beside = directory ? path_join(directory, name) : NULL;
    if (!beside || access(beside, F_OK) == 0)
        return STEAL(beside);
    AUTO_FREE char *pattern = places ? text_format("/%s/%s", places, name) : NULL;
    return pattern ? places_match(span_of(directory), pattern) : NULL;
}
