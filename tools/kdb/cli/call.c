/* Parses a subcommand's words by its table of options, and prints that table for --help. */
#include "kdb/cli/command.h"

#include "base/nearest.h"

#include <getopt.h>
#include <stdio.h>

/* What getopt_long returns for an operand, and for the first option that has no letter. */
#define CODE_OPERAND 1
#define CODE_LONG_ONLY 256

struct getopt_tables {
    struct option longs[COMMAND_OPTIONS_MAX + 3]; /* the command's, --help, --version, the end */
    char letters[2 * COMMAND_OPTIONS_MAX + sizeof "-:hV"];
};

static size_t option_count(const struct command *command)
{
    size_t count = 0;
    while (count < COMMAND_OPTIONS_MAX && command->options[count].name)
        count++;
    return count;
}

static struct getopt_tables make_tables(const struct command *command)
{
    /* The "-" yields operands in place, whatever POSIXLY_CORRECT says. The ":" stops messages. */
    struct getopt_tables tables = {.letters = "-:hV"};
    size_t count = option_count(command), used = strlen(tables.letters);
    for (size_t i = 0; i < count; i++) {
        const struct command_option *option = &command->options[i];
        int code = option->letter ? option->letter : CODE_LONG_ONLY + (int)i;
        tables.longs[i] = (struct option){option->name, option->value != NULL, NULL, code};
        if (option->letter)
            tables.letters[used++] = option->letter;
        if (option->letter && option->value)
            tables.letters[used++] = ':';
    }
    tables.longs[count] = (struct option){"help", optional_argument, NULL, 'h'};
    tables.longs[count + 1] = (struct option){"version", optional_argument, NULL, 'V'};
    return tables;
}

/* `code` is what getopt_long returned for `word`. */
static bool take_option(struct call *call, const struct option *longs, int code, const char *word,
                        const char *value, struct error *err)
{
    struct span typed = {word, strcspn(word, "=")};
    struct nearest nearest = nearest_begin(span_skip(typed, strspn(word, "-")));
    size_t index = 0;
    while (longs[index].name && longs[index].val != (code == '?' || code == ':' ? optopt : code))
        index++;
    /* No abbreviations: a later option could make one in a script ambiguous. */
    if (!longs[index].name ||
        (word[1] == '-' && !span_is(span_skip(typed, 2), longs[index].name))) {
        for (; longs->name; longs++)
            nearest_offer(&nearest, longs->name);
        error_set(err, EINVAL, NULL, "unknown option '%.*s'", SPAN_BRIEF(typed));
        return nearest_suggest(&nearest, "--", err);
    }
    call->help |= code == 'h';
    call->version |= code == 'V';
    if (index >= option_count(call->command))
        return true;
    const struct command_option *option = &call->command->options[index];
    call->values[index] = option->value ? value : "";
    if (code == '?')
        return fail(err, EINVAL, "option '--%s' takes no value", option->name);
    return !option->value || (code != ':' && value && *value) ||
           fail(err, EINVAL, "option '--%s' needs a value: --%s %s", option->name, option->name,
                option->value);
}

bool call_parse(struct call *call, const struct command *command, int argc, char **argv,
                struct error *err)
{
    *call = (struct call){.command = command, .operands = argv + 1};
    struct getopt_tables tables = make_tables(command);
    while (!(command->takes_command && call->count)) {
        int at = optind, code = getopt_long(argc, argv, tables.letters, tables.longs, NULL);
        if (code == -1)
            break;
        /* A "--" by itself ends the options, so it is no option's value. */
        bool ends = optind == at + 2 && strcmp(argv[at + 1], "--") == 0;
        if (code == CODE_OPERAND)
            call->operands[call->count++] = optarg;
        else if (!take_option(call, tables.longs, code, argv[at], ends ? NULL : optarg, err))
            return false;
        if ((call->help || call->version) && optind > at)
            return true;
    }
    while (optind < argc)
        call->operands[call->count++] = argv[optind++];
    call->operands[call->count] = NULL;
    if (call->count > command->max_operands)
        return fail(err, EINVAL, "one argument too many: '%s'",
                    call->operands[command->max_operands]);
    return call->count >= command->min_operands ||
           fail(err, EINVAL, "missing %s", command->takes_command ? "COMMAND" : "an argument");
}

const char *call_option(const struct call *call, const char *name)
{
    for (size_t i = 0; i < option_count(call->command); i++)
        if (strcmp(name, call->command->options[i].name) == 0)
            return call->values[i];
    return NULL;
}

static void print_option(const struct command_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'}, form[64];
    snprintf(form, sizeof form, "--%s %s", option->name, option->value ? option->value : "");
    printf("  %-3s %-17s %s\n", option->letter ? letter : "", form, option->help);
}

void command_print_help(const struct command *command)
{
    printf("Usage: kdb %s %s\n\n%s.\n%s\nOptions:\n", command->name, command->usage,
           command->summary, command->details ? command->details : "");
    for (size_t i = 0; i < option_count(command); i++)
        print_option(&command->options[i]);
    print_option(&(struct command_option){"help", NULL, "show this text", 'h'});
    printf("\nExample:\n%s", command->example);
}
