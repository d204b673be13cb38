/* Picks the subcommand, and turns what it returns into a message and an exit status. */
#include "base/cleanup.h"
#include "base/log.h"
#include "base/nearest.h"
#include "base/version.h"
#include "kdb/cli/command.h"

#include <stdio.h>

#define COMMAND(name) extern const struct command name##_command;
#include "kdb/commands/commands.def"
#undef COMMAND

static const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "kdb/commands/commands.def"
#undef COMMAND
};

static int print_help(void)
{
    puts("Usage: kdb COMMAND [OPTIONS] [ARGUMENTS]\n\n"
         "Works with MIOpen's kernel databases.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s %s\n", commands[i]->name, commands[i]->summary);
    puts("\n'kdb COMMAND --help' gives its options and an example; 'kdb --version' the version.\n"
         "Exit status: 0 all is well, 1 a failure or a finding, 2 a wrong call.");
    return EXIT_SUCCESS;
}

static int print_version(void)
{
    puts("kdb " KDBFS_VERSION);
    return EXIT_SUCCESS;
}

static const struct command *command_named(const char *name, struct error *err)
{
    struct nearest nearest = nearest_begin(span_of(name));
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
        nearest_offer(&nearest, commands[i]->name);
    }
    nearest_offer(&nearest, "--help");
    nearest_offer(&nearest, "--version");
    error_set(err, EINVAL, NULL, "unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
    nearest_suggest(&nearest, "", err);
    return NULL;
}

/* `argv` follows the program's name. Sets `*command` once it is known. */
static int dispatch(int argc, char **argv, const struct command **command, struct error *err)
{
    if (argc < 1) {
        error_set(err, EINVAL, NULL, "missing COMMAND");
        return EXIT_WRONG_CALL;
    }
    struct span first = span_of(argv[0]);
    if (span_is(first, "--version") || span_is(first, "-V"))
        return print_version();
    bool help = span_is(first, "help") || span_is(first, "--help") || span_is(first, "-h");
    if (help && argc == 1)
        return print_help();
    struct call call = {.help = help};
    *command = command_named(argv[help], err);
    if (!*command || (!help && !call_parse(&call, *command, argc, argv, err)))
        return EXIT_WRONG_CALL;
    if (!call.help)
        return call.version ? print_version() : (*command)->function(&call, err);
    command_print_help(*command);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct error err = {0};
    const struct command *command = NULL;
    error_speak_for_kdb();
    int status = dispatch(argc - 1, argv + 1, &command, &err);
    if (status == EXIT_SUCCESS && (fflush(stdout) != 0 || ferror(stdout))) {
        error_set_errno(&err, NULL, "standard output");
        status = EXIT_FAILURE;
    }
    if (status == EXIT_SUCCESS || !error_has_reason(&err))
        return status;
    log_error(&err);
    if (status == EXIT_WRONG_CALL && command)
        log_info("usage: kdb %s %s; see 'kdb %s --help'", command->name, command->usage,
                 command->name);
    else if (status == EXIT_WRONG_CALL)
        log_info("usage: kdb COMMAND [OPTIONS] [ARGUMENTS]; see 'kdb --help'");
    return status;
}
