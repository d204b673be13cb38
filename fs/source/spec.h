/*
 * SOURCE as an array of typed parts, highest precedence first. Only this file knows its text:
 * parts with colons between them, and "\:" for a colon in a path. Nothing here touches a file.
 */
#pragma once

#include "base/error.h"

enum source_kind {
    SOURCE_PATH, /* a store or a directory of stores, which must exist */
    SOURCE_AUTO, /* MIOpen's own directories; has an empty path, and is always the only part */

    /*
     * "packs=/DIR": a directory that other machines change, where only packs count.
     *   - It may be missing or out of reach, for now or for good.
     *   - Its files are immutable: a name never gets other bytes.
     *   - Files may be replaced at any time, also while it is listed, by files of other names that
     *     hold their kernels. The new ones are complete before the old ones go. So a listed file
     *     that has vanished is no error, and means that the directory should be listed again.
     */
    SOURCE_PACKS,

    SOURCE_LIBS, /* "libs=DIR": each file with device code that is below it at the start */
};

struct source_part {
    enum source_kind kind;
    char *path;   /* as given, so perhaps relative; absolute for SOURCE_PACKS */
    char *mirror; /* of SOURCE_PACKS, to be read in its place (source/mirror.h); or NULL */
};

/* Zeroed is empty. */
struct source_spec {
    struct source_part *parts;
    size_t count;
};

#define AUTO_SOURCE_SPEC __attribute__((cleanup(source_spec_free)))

void source_spec_free(struct source_spec *spec);

/* Appends a copy of `path`, which may hold any bytes. */
bool source_spec_add(struct source_spec *spec, enum source_kind kind, const char *path,
                     struct error *err);

/* Gives the last part, which is SOURCE_PACKS, a mirror. The text of SOURCE does not show that. */
bool source_spec_set_mirror(struct source_spec *spec, const char *mirror, struct error *err);

/* Appends the parts of what a user typed. EINVAL if it has none. */
bool source_spec_parse(struct source_spec *spec, const char *text, struct error *err);

/* Text that parses to exactly the same parts. The caller frees it. NULL if memory ran out. */
char *source_spec_print(const struct source_spec *spec);
