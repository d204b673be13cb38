/*
 * Spells cures as shell commands that can be pasted, and that delete no kernel. Every path is
 * absolute, so none can pass for an option.
 */
#pragma once

#include "kdb/doctor/exam.h"
#include "source/spec.h"

const char *quoted(struct exam *exam, const char *text);

/* Renames a database, and the files beside it, to a name that is free. */
const char *cure_set_aside(struct exam *exam, const char *path);

/* Lets its owner write a file or directory, and the files that SQLite has made with its mode. */
const char *cure_mode(struct exam *exam, const char *path);

/* A command that makes a store once its output's path is appended. */
struct maker {
    const char *command;
    enum {
        MAKES_WHOLE,    /* or nothing */
        MAKES_IN_STEPS, /* may leave a part behind */
        MAKES_AND_FAILS /* its exit status tells of losses, not of the output */
    } manner;
};

/* `kdb merge` of several stores. Each of the `options` is followed by a space. */
struct maker maker_merge(struct exam *exam, const char *options, const struct source_spec *source);

/* The same of one file. */
struct maker maker_rewrite(struct exam *exam, const char *options, const char *from);

/*
 * Puts the maker's store at `path`, and keeps what was there. Where the user cannot write, it uses
 * a directory of links in their home instead, and points MIOpen to that.
 */
const char *cure_install(struct exam *exam, struct maker maker, const char *path);

/* Installs what `kdb merge` makes of the one store `from`. */
const char *cure_rewrite(struct exam *exam, const char *options, const char *from,
                         const char *path);
