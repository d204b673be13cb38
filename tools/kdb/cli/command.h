/*
 * A subcommand: one file that exports one `struct command`, and one line in commands.def.
 * Its options are declared here and parsed in call.c. For one thread.
 */
#pragma once

#include "base/error.h"

#include <stdlib.h>

#define EXIT_WRONG_CALL 2
#define COMMAND_OPTIONS_MAX 16

struct command_option {
    const char *name;  /* without its dashes */
    const char *value; /* what to call its value; NULL if it takes none */
    const char *help;
    char letter; /* its short form, or 0 */
};

struct call {
    const struct command *command;
    const char *values[COMMAND_OPTIONS_MAX]; /* by position in the command's options */
    char **operands;                         /* within argv, followed by NULL */
    size_t count;
    bool help, version;
};

struct command {
    const char *name;
    const char *summary; /* one line, for the list of commands */
    const char *usage;   /* what follows "kdb NAME " */
    const char *details; /* whole lines for --help, or NULL */
    const char *example; /* whole lines */
    struct command_option options[COMMAND_OPTIONS_MAX];
    size_t min_operands, max_operands;
    bool takes_command; /* the first operand ends the options: the rest are that program's */

    /* Returns the exit status. If that is not 0, `err` is printed if it has a reason. */
    int (*function)(const struct call *call, struct error *err);
};

/* Once in a process. `argv` starts with the command's name; the operands move up behind it. */
bool call_parse(struct call *call, const struct command *command, int argc, char **argv,
                struct error *err);

/* The last value given for the option, "" for one that takes none, or NULL if it was not given. */
const char *call_option(const struct call *call, const char *name);

void command_print_help(const struct command *command);
