/*
 * What the files of `kdb doctor` share. There is one thread, and nothing here writes to any file:
 * stores are only ever opened frozen.
 *
 * Every string belongs to the exam and lasts as long as it does. When memory runs out a string is
 * "" and `starved` is set, so the checks read straight through and the report is the one test.
 */
#pragma once

#include "base/digest_set.h"
#include "base/vector.h"
#include "miopen/target.h"

/* Each `struct target` once. Zeroed is empty; free it with vector_free_items. */
#define AUTO_TARGETS AUTO(vector_free_items)

struct exam {
    struct vector targets;      /* from --expect, else the GPUs in sysfs; may be empty */
    const char *expected_place; /* the directory in --expect, or NULL */
    bool expected_in_cache;     /* --expect named a user database */
    bool warned;                /* --expect is one of MIOpen's warnings */
    const char *library;        /* or NULL */
    const char *home, *temporary;

    struct vector remarks, strings;
    bool starved;
};

/* doctor_report.c */

void exam_free(struct exam *exam);

/* Takes a string from malloc. NULL counts as a failed allocation. */
const char *keep(struct exam *exam, char *text);

/* The same, where NULL means "none" and stays NULL. */
const char *keep_optional(struct exam *exam, char *text);

#define say(exam, ...) keep(exam, text_format(__VA_ARGS__))

/* `kind` is a constant for scripts. `subject` is a path or a name; `cure` is a command or NULL. */
void report_finding(struct exam *exam, const char *kind, const char *subject, const char *cause,
                    const char *cure);
void report_note(struct exam *exam, const char *kind, const char *subject, const char *text,
                 const char *cure);

size_t report_count(const struct exam *exam);
bool report_print(const struct exam *exam, bool as_json, struct error *err);

/* doctor_cure.c: shell commands. Every path is absolute, so none can pass for an option. */

const char *quoted(struct exam *exam, const char *text);

/* As one part of a SOURCE, not yet quoted. */
const char *as_source(struct exam *exam, const char *path);

/* Renames a database, and the files beside it, to a name that is free. */
const char *cure_set_aside(struct exam *exam, const char *path);

/* A command that makes a store once its output's path is appended. */
struct maker {
    const char *command;
    enum {
        MAKES_WHOLE,    /* or nothing */
        MAKES_IN_STEPS, /* may leave a part behind */
        MAKES_AND_FAILS /* its exit status tells of losses, not of the output */
    } manner;
};

struct maker maker_merge(struct exam *exam, const char *options, const char *source);

/*
 * Puts the maker's store at `path`, and keeps what was there. Where the user cannot write, it uses
 * a directory of links in their home instead, and points MIOpen to that.
 */
const char *cure_install(struct exam *exam, struct maker maker, const char *path);

/* doctor_probe.c */

/* Whether the name is taken, even by a link that leads nowhere. */
bool is_present(const char *path);
bool may(const char *path, int rights);
bool is_mine(const char *path);

/* `path`, or the nearest directory above it that exists. */
const char *nearest_present(struct exam *exam, const char *path);

/* Adds the paths in `directory` whose names contain `part`, in order. The exam owns them. */
void list_directory(struct exam *exam, const char *directory, const char *part,
                    struct vector *paths);

enum state {
    STATE_SOUND,
    STATE_MISSING,
    STATE_FORBIDDEN,
    STATE_EMPTY,
    STATE_POINTER,
    STATE_COMPRESSED,
    STATE_PACK,
    STATE_TUNING,
    STATE_JUNK,
    STATE_DAMAGED,
    STATE_BUSY, /* it changed while it was being read */
};

struct probe {
    const char *path, *real;
    enum state state;
    const char *problem; /* in words, unless it is sound */
    const char *tool;    /* what fetches a pointer's file, or unpacks a compressed one */
    off_t size;
    bool wal;

    /* Only from probe_rows. */
    size_t rows, with_target_id, for_other_gpu;
    const char *target_id, *other_gpu; /* the first of each */
    bool unhashed;                     /* the schema of early 2020 */
};

struct probe probe_open(struct exam *exam, const char *path);

/* Also visits every row, and adds its key's digest to `keys`. `arch` and `keys` may be NULL. */
struct probe probe_rows(struct exam *exam, const char *path, const char *arch,
                        struct digest_set *keys);

/* doctor_expect.c */

void targets_add(struct exam *exam, struct vector *targets, const struct target *target);

/* Adds what the names of `paths` stand for, where no GPU is known. */
void targets_infer(struct exam *exam, struct vector *targets, const struct vector *paths);

/* "gfx908, 120 CUs". */
const char *target_in_words(struct exam *exam, const struct target *target);

bool expect_parse(struct exam *exam, const char *text, struct error *err);
void expect_from_sysfs(struct exam *exam);

/* doctor_library.c */

/* Sets `*embedded` for a build that opens no store. Fails if it is not MIOpen's library. */
bool library_examine(struct exam *exam, const char *path, bool *embedded, struct error *err);

/* doctor_system.c */

/* `ranks` holds the paths of user databases in temporary directories, or is NULL. */
void system_examine(struct exam *exam, const char *directory, const struct vector *ranks);
void system_examine_file(struct exam *exam, const char *path);

/* doctor_store.c */

/*
 * Reports what keeps MIOpen from using a system store, and returns whether nothing does. A cure
 * puts its result at `place`. `target` and `keys` may be NULL.
 */
bool store_examine(struct exam *exam, const char *path, const char *place,
                   const struct target *target, struct digest_set *keys);

/* doctor_supply.c */

/* Turns a sound, compressed, packed or pointer file into a store at `place`, or gives NULL. */
const char *supply_from(struct exam *exam, const struct probe *from, const struct target *target,
                        const char *place);

/* Adds the paths of the stores, in any form, in `directory`. */
void supply_list(struct exam *exam, const char *directory, struct vector *paths);

/* The same for each installation of ROCm. */
void supply_list_installed(struct exam *exam, struct vector *paths);

struct supply {
    const char *kind, *cause, *cure;
};

/* The best way to get a store for `target` to `place`. */
struct supply supply_find(struct exam *exam, const struct target *target, const char *place);

/* doctor_user.c */

/* `chosen` means that MIOpen would choose it, rather than that the user named it. */
void user_examine(struct exam *exam, const char *directory, bool chosen);
void user_examine_file(struct exam *exam, const char *path);

/* doctor_ranks.c */

/* The temporary directory that holds `path`, or NULL. */
const char *ranks_root(const struct exam *exam, const char *path);

/* Adds the paths of this user's databases in temporary directories. */
void ranks_list(struct exam *exam, const char *cache, struct vector *paths);

/*
 * Reports the target's kernels that only `ranks` hold, and returns whether there are any. `keys`
 * are those of the system store at `place`, which may be missing.
 */
bool ranks_examine(struct exam *exam, const struct vector *ranks, const struct target *target,
                   const char *place, struct digest_set *keys);
