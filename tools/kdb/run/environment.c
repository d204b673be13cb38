#include "kdb/run/environment.h"

#include "base/log.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/text.h"
#include "kdb/run/identity.h"
#include "miopen/places.h"
#include "preload/audit.h"

#include <fcntl.h>
#include <gnu/libc-version.h>

/* Before this, any auditor slows down each call from one library to another. */
#define AUDIT_GLIBC "2.35"
#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define LOADER_VERSIONS_MAX 16384 /* they are in its first pages */

#define VARIABLE(name)                                                                             \
    {                                                                                              \
        name, AUDIT_GIVEN name, AUDIT_BARE name                                                    \
    }

enum {
    SYSTEM_DB,
    CACHE,
    TUNING,
    ROCFFT,
    MOUNT,
    HOME, /* kdb leaves it as it is, and only learns of a change */
    PRELOAD
};

static const struct variable {
    const char *name, *given, *bare;
} variables[] = {
    [SYSTEM_DB] = VARIABLE("MIOPEN_SYSTEM_DB_PATH"),
    [CACHE] = VARIABLE("MIOPEN_CUSTOM_CACHE_DIR"),
    [TUNING] = VARIABLE("MIOPEN_USER_DB_PATH"),
    [ROCFFT] = VARIABLE("ROCFFT_RTC_CACHE_PATH"),
    [MOUNT] = VARIABLE("KDBFS_MOUNT"),
    [HOME] = VARIABLE("HOME"),
    [PRELOAD] = VARIABLE("LD_PRELOAD"),
};

/* What it would be with no kdb run at all, even if this one runs under another. */
static const char *bare_value(const struct variable *variable)
{
    const char *now = places_variable(variable->name), *given = getenv(variable->given);
    bool is_outers = given ? now && strcmp(now, given) == 0 : !now;
    return is_outers ? getenv(variable->bare) : now;
}

bool environment_restore(void)
{
    if (!getenv(AUDIT_RECORDS))
        return false;
    for (const struct variable *at = variables; at < variables + COUNT_OF(variables); at++) {
        const char *bare = bare_value(at);
        if (!bare || setenv(at->name, bare, true) != 0)
            unsetenv(at->name);
        unsetenv(at->given);
        unsetenv(at->bare);
    }
    unsetenv(AUDIT_RECORDS);
    return true;
}

static bool set(struct vector *settings, const char *name, const char *value, struct error *err)
{
    return vector_adopt(settings, value ? text_format("%s=%s", name, value) : strdup(name), err);
}

/* So that a process can undo it. */
static bool change(struct vector *settings, int index, const char *value, struct error *err)
{
    const struct variable *variable = &variables[index];
    return set(settings, variable->name, value, err) &&
           set(settings, variable->given, value, err) &&
           set(settings, variable->bare, bare_value(variable), err);
}

/* The list of libraries in `variable`, with ours first. The caller frees it. */
static char *put_first(const char *name, const char *variable, const struct service *service,
                       struct error *err)
{
    AUTO_FREE char *library = identity_own_file(name, "../lib{,64,/*-linux-gnu}/kdbfs");
    if (!library)
        return fail_null(err, ENOENT,
                         "%s is neither beside kdb nor in ../lib/kdbfs from there" REMEDY
                         "run 'make install'",
                         name);
    /* The loader has no way to quote these. */
    if (strpbrk(library, " :$")) {
        AUTO_FREE char *real = STEAL(library);
        library = path_join(service->supervisor.scratch, name);
        if (!library || symlink(real, library) != 0) {
            error_set_errno(err, real, "cannot link to it");
            return NULL;
        }
    }
    AUTO_BUFFER struct buffer list = {0};
    buffer_add_text(&list, library);
    const char *others = places_variable(variable);
    for (struct span rest = others ? span_of(others) : (struct span){0}; rest.data;) {
        struct span item = span_split(&rest, ':');
        /* An outer kdb run's. Two auditors would each take the other's work for the job's. */
        if (!span_ends(item, "/" AUDIT_LIBRARY))
            buffer_printf(&list, ":%.*s", (int)item.size, item.data);
    }
    return buffer_ok(&list, err) ? STEAL(list.data) : NULL;
}

static bool set_preload(const struct service *service, struct vector *settings, struct error *err)
{
    AUTO_FREE char *list = put_first(PRELOAD_LIBRARY, "LD_PRELOAD", service, err);
    return list && change(settings, PRELOAD, list, err);
}

/* What a library gets that cannot be checked: whatever the command or the user vouches for. */
static const char *choose_trust(const struct run_config *config)
{
    if (config->model.origin >= ORIGIN_COMMAND || config->given_userdb)
        return TRUST_ALL;
    if (!config->given_source)
        return NULL;
    return config->embedded ? TRUST_ALL : TRUST_STORES;
}

/* A static kdb has a glibc of its own, so the system's loader is asked for its symbol versions. */
static bool can_audit(void)
{
    AUTO_CLOSE int fd = open(LOADER, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer loader = {0};
    return fd >= 0 && buffer_read_at(&loader, fd, 0, LOADER_VERSIONS_MAX)
               ? span_find(buffer_span(&loader), "GLIBC_" AUDIT_GLIBC) != NULL
               : strverscmp(gnu_get_libc_version(), AUDIT_GLIBC) >= 0;
}

static char *list_auditors(const struct service *service, const struct loaded *loaded,
                           struct error *err)
{
    if (!can_audit())
        return fail_null(err, ENOTSUP, "that needs glibc " AUDIT_GLIBC);
    if (!loaded->directory)
        return fail_null(err, ENOSPC, "%s takes no new directory", service->supervisor.scratch);
    return put_first(AUDIT_LIBRARY, "LD_AUDIT", service, err);
}

static void warn_of_guess(const struct run_config *config, const struct error *why)
{
    AUTO_BUFFER struct buffer library = {0};
    shell_quote(&library, config->library ? config->library : "LIB");
    log_warning("cannot tell which MIOpen the command loads (%s), so that runs as it would without "
                "kdb; name it, as in --miopen %s",
                error_message(why).text, buffer_span(&library).data);
}

bool environment_make(const struct run_config *config, char *const *command,
                      const struct service *service, struct loaded *loaded, struct vector *settings,
                      struct error *err)
{
    loaded_open(loaded, config, service->supervisor.scratch, command[0]);
    struct error why;
    const char *trust = choose_trust(config);
    AUTO_FREE char *auditors = list_auditors(service, loaded, &why);
    loaded->audited = auditors != NULL;
    if (!config->model.rocfft_cache && !change(settings, ROCFFT, config->rocfft, err))
        return false;
    loaded->withheld = !auditors && !(trust && strcmp(trust, TRUST_ALL) == 0);
    if (!auditors && !trust) {
        warn_of_guess(config, &why);
        return change(settings, MOUNT, service->top, err);
    }
    bool has_cache = !loaded->withheld;
    /* A build with no cache still reads its tuning files there. An embedded one may throw. */
    bool has_db = config->model.build != BUILD_NO_CACHE || !config->embedded;
    return (!has_db || change(settings, SYSTEM_DB, config->embedded ? NULL : service->db, err)) &&
           (!has_cache || change(settings, CACHE, config->userdb, err)) &&
           (!has_cache || !config->tuning_is_ours ||
            change(settings, TUNING, config->tuning, err)) &&
           change(settings, MOUNT, service->top, err) &&
           (!places_variable("HOME") || change(settings, HOME, getenv("HOME"), err)) &&
           (!config->embedded || set_preload(service, settings, err)) &&
           (!auditors || set(settings, "LD_AUDIT", auditors, err)) &&
           set(settings, AUDIT_RECORDS, loaded->directory, err) &&
           set(settings, AUDIT_BUILD, config->expected, err) &&
           set(settings, AUDIT_SYSDB, config->library ? config->model.installed : config->sysdb,
               err) &&
           set(settings, AUDIT_TRUST, trust, err);
}
