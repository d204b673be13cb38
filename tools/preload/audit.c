/*
 * libkdbfs-audit.so, which `kdb run` names in LD_AUDIT. The loader shows it each library before any
 * of that library's code runs. It records each MIOpen, and gives one that kdb did not expect the
 * user's own variables back. It has no libc and no thread-local storage, and the loader's lock
 * serializes its calls. audit_use.c has its only hook on a symbol.
 */
#include "preload/audit.h"

#include "base/use.h"
#include "preload/audit_elf.h"
#include "preload/audit_system.h"
#include "preload/audit_use.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define PRIVATE_LIBRARY "libMIOpen_private" /* the build, where libMIOpen only wraps it */
#define SYSTEM_DB "MIOPEN_SYSTEM_DB_PATH"

/* From glibc 2.35. Before, any auditor sends every call between libraries through the loader. */
#define AUDIT_VERSION 2

/*
 * With an auditor, glibc sizes static thread-local storage before it loads the program's libraries.
 * Theirs then comes out of the reserve for dlopen, which grows by only this much.
 */
#define TLS_SPARE 288
#define TLS_ALIGNMENT_MAX 64

static char **arguments, **first_environment;
static const struct link_map *program, *wrapper;
static const uintptr_t *served; /* the cookie of the expected MIOpen */
static bool started, decided, preloaded;

__attribute__((constructor)) static void keep_arguments(int count, char **words, char **variables)
{
    (void)count;
    arguments = words;
    first_environment = variables;
}

/* setenv moves the array, and a program may have its own copy of libc's pointer to it. */
static char **environment(void)
{
    static char *none[1];
    for (const struct link_map *map = program; map && started; map = map->l_next) {
        char ***pointer = elf_find(map, "__environ");
        if (pointer)
            return *pointer ? *pointer : none;
    }
    return first_environment;
}

/* `name` ends at a '=' too. */
static char **find(const char *prefix, const char *name)
{
    for (char **slot = environment(); *slot; slot++) {
        const char *at = audit_after(*slot, prefix), *wanted = name;
        while (at && *wanted && *wanted != '=' && *at == *wanted)
            at++, wanted++;
        if (at && *at == '=' && (!*wanted || *wanted == '='))
            return slot;
    }
    return NULL;
}

static const char *value_of(const char *name)
{
    char **slot = find("", name);
    return slot ? *slot + length_of(name) + 1 : NULL;
}

/* The array keeps its length: other threads may be reading it, and Go finds auxv behind it. */
static void drop(char **slot)
{
    if (slot)
        *slot = (char *)"KDBFS_AUDIT_DROPPED=";
}

/* Also a directory that a script has made of it, as in "$MIOPEN_CUSTOM_CACHE_DIR/$RANK". */
static bool is_ours(char *const *slot, const char *given)
{
    const char *rest = slot ? audit_after(*slot, given) : NULL;
    return rest && (!*rest || *rest == '/');
}

/* A value that the job has set stays, as it would without kdb. */
static void give_back(const char *name)
{
    char **given = find(AUDIT_GIVEN, name), **bare = find(AUDIT_BARE, name), **now = find("", name);
    bool is_kdbs = given ? is_ours(now, *given + length_of(AUDIT_GIVEN)) : !now;
    drop(is_kdbs ? now : NULL);
    if (is_kdbs && bare)
        *bare += length_of(AUDIT_BARE);
    else
        drop(bare);
    drop(given);
}

static void give_back_all(bool but_stores)
{
    for (char **slot = environment(); *slot; slot++) {
        const char *name = audit_after(*slot, AUDIT_GIVEN);
        name = name ? name : audit_after(*slot, AUDIT_BARE);
        if (name && !(but_stores && audit_after(name, SYSTEM_DB "=")))
            give_back(name);
    }
    /* Children inherit the user's variables, so there is nothing left to check in them. */
    drop(but_stores ? NULL : find("", AUDIT_RECORDS));
}

/* Static, since the thread that calls dlopen may have a small stack. */
struct path {
    char text[PATH_MAX];
    size_t size;
};

/* Adds up to the end of `text`, or to `stop`. */
static const char *add(struct path *path, const char *text, char stop)
{
    while (*text && *text != stop && path->size < sizeof path->text - 1)
        path->text[path->size++] = *text++;
    path->text[path->size] = '\0';
    return path->text;
}

static const char *join(struct path *path, const char *directory, const char *name)
{
    path->size = 0;
    add(path, directory, 0);
    add(path, "/", 0);
    return add(path, name, 0);
}

static void record_until(enum record_kind kind, const char *text, char stop)
{
    static struct path target, link;
    target.size = 0;
    add(&target, (char[]){(char)kind, '\0'}, 0);
    add(&target, text, stop);
    char name[DIGEST_TEXT_SIZE];
    digest_text(target.text, target.size, name);
    const char *directory = value_of(AUDIT_RECORDS);
    if (directory)
        SYSTEM(symlink, target.text, join(&link, directory, name), 0);
}

static void record(enum record_kind kind, const char *text)
{
    record_until(kind, text, 0);
}

static void record_changes(void)
{
    for (char **slot = environment(); *slot; slot++) {
        const char *given = audit_after(*slot, AUDIT_GIVEN);
        char **now = given ? find("", given) : NULL;
        if (given &&
            !(audit_after(given, "LD_PRELOAD=") ? preloaded : now && audit_equal(*now, given)))
            record_until(RECORD_CHANGED, now ? *now : given, now ? 0 : '=');
        if (audit_is_watched(*slot))
            record(RECORD_CHANGED, *slot);
    }
}

static const char *base_name(const char *path)
{
    const char *base = path;
    for (; *path; path++)
        base = *path == '/' ? path + 1 : base;
    return base;
}

static long size_in(const char *directory, const char *name)
{
    static struct path path;
    struct stat status = {.st_size = -1};
    if (directory)
        SYSTEM(stat, join(&path, directory, name), &status, 0);
    return status.st_size;
}

/* Whether the db directory of the library at this real path has a file that is not served. */
static bool has_own_files(const char *library)
{
    static struct path own;
    static _Alignas(struct dirent64) char entries[4096];
    if (find(AUDIT_BARE, SYSTEM_DB) || !find(AUDIT_GIVEN, SYSTEM_DB))
        return false;
    own.size = 0;
    add(&own, library, 0);
    own.size = (size_t)(base_name(own.text) - own.text);
    long fd = SYSTEM(open, add(&own, "../share/miopen/db", 0), O_DIRECTORY | O_CLOEXEC, 0);
    bool found = false;
    for (long size; !found && (size = SYSTEM(getdents64, fd, entries, sizeof entries)) > 0;)
        for (long at = 0; at < size && !found;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            at += entry->d_reclen;
            found = entry->d_name[0] != '.' && size_in(own.text, entry->d_name) !=
                                                   size_in(value_of(AUDIT_SYSDB), entry->d_name);
        }
    SYSTEM(close, fd, 0, 0);
    return found;
}

/* As MIOpen finds its own place. Without /proc, the name that it was loaded by. */
static const char *real_path(const char *name)
{
    static struct path link, real;
    char digits[24] = "", *first = digits + sizeof digits - 1;
    long fd = SYSTEM(open, name, O_RDONLY | O_CLOEXEC, 0);
    if (fd < 0)
        return name;
    for (long rest = fd; rest || !*first; rest /= 10)
        *--first = (char)('0' + rest % 10);
    long size = SYSTEM(readlink, join(&link, "/proc/self/fd", first), real.text, PATH_MAX - 1);
    SYSTEM(close, fd, 0, 0);
    real.text[size > 0 ? size : 0] = '\0';
    return size > 0 ? real.text : name;
}

/* False if the library is to run as it would without kdb. */
static bool admit(const struct link_map *map, const struct link_map *named)
{
    const char *records = value_of(AUDIT_RECORDS), *build = value_of(AUDIT_BUILD);
    const char *trust = value_of(AUDIT_TRUST);
    /* On another node, in a container, or after the run, kdb's variables lead nowhere. */
    if (!records || SYSTEM(access, records, X_OK, 0) != 0)
        return false;
    long fd = SYSTEM(open, map->l_name, O_RDONLY | O_CLOEXEC, 0);
    bool expected = build ? elf_is_build(fd, build) : trust != NULL;
    SYSTEM(close, fd, 0, 0);
    const char *path = real_path(named->l_name);
    record(expected ? RECORD_EXPECTED : RECORD_OTHER, path);
    if (!expected)
        return false;
    if (!build && !audit_equal(trust, TRUST_ALL))
        give_back_all(true);
    record_changes();
    char **given = find(AUDIT_GIVEN, SYSTEM_DB);
    if (given && is_ours(find("", SYSTEM_DB), *given + length_of(AUDIT_GIVEN)) &&
        has_own_files(path)) {
        record(RECORD_OWN_FILES, path);
        give_back(SYSTEM_DB);
    }
    return true;
}

/* Takes this library out of LD_AUDIT, in place: before main, the strings are on the stack. */
static bool leave_ld_audit(void)
{
    static struct path item;
    static bool found;
    char **slot = find("", "LD_AUDIT");
    if (!slot)
        return found;
    char *start = *slot + length_of("LD_AUDIT="), *out = start;
    for (const char *in = start; *in; in += *in == ':') {
        item.size = 0;
        bool is_this = audit_equal(base_name(add(&item, in, ':')), AUDIT_LIBRARY);
        found |= is_this;
        if (!is_this && out > start)
            *out++ = ':';
        for (; *in && *in != ':'; in++)
            if (!is_this)
                *out++ = *in;
    }
    *out = '\0';
    drop(out == start ? slot : NULL);
    return found;
}

/* For a process whose MIOpen nobody will check. False if LD_AUDIT never named this library. */
static bool stop_auditing(enum record_kind kind, const char *name, bool may_trust)
{
    const char *trust = may_trust ? value_of(AUDIT_TRUST) : NULL;
    if (!decided) {
        record(kind, name);
        if (!audit_equal(trust, TRUST_ALL))
            give_back_all(trust != NULL);
    }
    return leave_ld_audit();
}

static uintptr_t auxiliary(uintptr_t type)
{
    char **end = first_environment;
    while (*end)
        end++;
    for (const uintptr_t *pair = (const void *)(end + 1); pair[0] != AT_NULL; pair += 2)
        if (pair[0] == type)
            return pair[1];
    return 0;
}

/* With the options of a loader that was run as a command, which it has taken out of argv. */
static char **whole_command(void)
{
    const size_t room = (size_t)8 << 20; /* more than Linux allows for arguments */
    char *text = map_memory(room * (1 + sizeof(char *)), PROT_READ | PROT_WRITE, -1);
    long fd = SYSTEM(open, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC, 0);
    long size = text ? SYSTEM(read, fd, text, room - 1) : 0;
    SYSTEM(close, fd, 0, 0);
    if (size <= 0)
        return arguments;
    char **words = (void *)(text + room), **word = words;
    for (char *at = text; at < text + size; at += length_of(at) + 1)
        *word++ = at;
    return words;
}

/* None of the program has run yet, so it can start again, without an auditor. */
static void restart(void)
{
    if (!stop_auditing(RECORD_UNAUDITED, base_name(arguments[0] ? arguments[0] : ""), true))
        return;
    /* By the name that it was run by, which is what ps shows. */
    const char *file = auxiliary(AT_BASE) ? (const char *)auxiliary(AT_EXECFN) : NULL;
    char head[3] = "", **words = arguments;
    long fd = SYSTEM(open, file, O_RDONLY | O_CLOEXEC, 0);
    SYSTEM(read, fd, head, 2);
    SYSTEM(close, fd, 0, 0);
    /* Linux puts a script's interpreter before its name again. */
    while (audit_equal(head, "#!") && *words && !audit_equal(*words, file))
        words++;
    if (file && *words)
        SYSTEM(execve, file, words, first_environment);
    words = whole_command();
    SYSTEM(execve, real_path("/proc/self/exe"), words, first_environment);
    /* It has been deleted, or never had a name. */
    SYSTEM(execve, "/proc/self/exe", words, first_environment);
}

/* An allocator, also a sanitizer's, cannot have its thread-local storage set up late. */
static bool could_be_harmed(const struct link_map *map)
{
    static size_t used;
    static bool all_static;
    bool allocates = elf_find(map, "malloc") && !elf_find(map, "gnu_get_libc_version");
    if (map == program) {
        all_static = elf_imports_tls(map);
        /* The loader aborts if only the program has any, as when libc.so.6 is run for its version.
         */
        return (allocates || !elf_needs(map, "libc.so")) && elf_tls("/proc/self/exe").p_memsz;
    }
    if (!allocates && !all_static && !(elf_dynamic(map, DT_FLAGS) & DF_STATIC_TLS))
        return false;
    Elf64_Phdr tls = elf_tls(map->l_name);
    size_t alignment = tls.p_align ? tls.p_align : 1;
    used = (used + tls.p_memsz + alignment - 1) / alignment * alignment;
    return (allocates && tls.p_memsz) || used > TLS_SPARE || alignment > TLS_ALIGNMENT_MAX;
}

static void detect_launcher(void)
{
    const char *name = arguments[0] ? base_name(arguments[0]) : "";
    const char *option = arguments[0] ? arguments[1] : NULL;
    if (audit_equal(name, "env") && (audit_equal(option, "-i") || audit_equal(option, "-") ||
                                     audit_equal(option, "--ignore-environment")))
        record(RECORD_LAUNCHER, "env -i");
    /* Slurm hands the variables to other nodes, unless this is the job's only one. */
    bool is_srun = audit_equal(name, "srun");
    if (is_srun && value_of("SLURMD_NODENAME") && audit_equal(value_of("SLURM_JOB_NUM_NODES"), "1"))
        return;
    if (audit_is_launcher(name))
        stop_auditing(RECORD_LAUNCHER, name, !is_srun && !audit_equal(name, "sbatch"));
}

EXPORT unsigned la_version(unsigned version)
{
    /* ldd runs nothing. */
    if (!arguments || !first_environment || value_of("LD_TRACE_LOADED_OBJECTS"))
        return 0;
    if (version < AUDIT_VERSION) {
        restart();
        return 0;
    }
    detect_launcher();
    return AUDIT_VERSION;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it */
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie)
{
    if (!program && space == LM_ID_BASE)
        program = map;
    const char *name = base_name(map->l_name);
    preloaded |= audit_equal(name, PRELOAD_LIBRARY);
    bool is_miopen = audit_is_miopen(name) || audit_is_miopen(elf_soname(map));
    bool is_wrapped = wrapper && audit_after(name, PRIVATE_LIBRARY);
    if (is_miopen && elf_needs(map, PRIVATE_LIBRARY)) {
        wrapper = map;
    } else if (is_miopen || is_wrapped) {
        decided = true;
        served = admit(map, is_wrapped ? wrapper : map) ? cookie : NULL;
        if (!served)
            give_back_all(false);
    }
    if (!started && space == LM_ID_BASE && could_be_harmed(map))
        restart();
    static struct path notes;
    const char *records = cookie == served ? value_of(AUDIT_RECORDS) : NULL;
    return records ? use_watch(join(&notes, records, USE_FILE)) : 0;
}

/* The first time that the list of libraries is whole, no constructor has run yet. */
EXPORT void la_activity(uintptr_t *cookie, unsigned flag)
{
    started |= flag == LA_ACT_CONSISTENT && program && *cookie == (uintptr_t)program;
}

/* MIOpen reads a variable when it first needs it, so one that was set after the import counts. */
EXPORT unsigned la_objclose(uintptr_t *cookie)
{
    if (*cookie == (uintptr_t)wrapper)
        wrapper = NULL;
    if (cookie == served) {
        record_changes();
        served = NULL;
    }
    return 0;
}
