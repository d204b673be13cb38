/* Parses a subcommand's words by its table of options, and prints that table for --help. */
#include "kdb/cli/command.h"

#include "base/nearest.h"

#include <stdio.h>

static size_t option_count(const struct command *command)
{
    size_t count = 0;
    while (count < COMMAND_OPTIONS_MAX && command->options[count].name)
        count++;
    return count;
}

static const struct command_option *find_option(const struct command *command, struct span name)
{
    for (size_t i = 0; i < option_count(command); i++) {
        if (span_is(name, command->options[i].name))
            return &command->options[i];
    }
    return NULL;
}

static const struct command_option *find_letter(const struct command *command, char letter)
{
    for (size_t i = 0; i < option_count(command); i++) {
        if (command->options[i].letter == letter)
            return &command->options[i];
    }
    return NULL;
}

static bool fail_unknown(const struct command *command, const char *word, struct error *err)
{
    struct span typed = {word, strcspn(word, "=")};
    struct nearest nearest = nearest_begin(span_skip(typed, strspn(word, "-")));
    for (size_t i = 0; i < option_count(command); i++)
        nearest_offer(&nearest, command->options[i].name);
    nearest_offer(&nearest, "help");
    nearest_offer(&nearest, "version");
    error_set(err, EINVAL, NULL, "unknown option '%.*s'", SPAN_BRIEF(typed));
    return nearest_suggest(&nearest, "--", err);
}

/* `attached` is a value in the option's own word, or NULL. Otherwise it takes one from `*rest`. */
static bool set_option(struct call *call, const struct command_option *option, const char *attached,
                       char ***rest, struct error *err)
{
    const char **slot = &call->values[option - call->command->options];
    if (!option->value) {
        *slot = "";
        return !attached || fail(err, EINVAL, "option '--%s' takes no value", option->name);
    }
    *slot = attached;
    if (!attached && **rest && strcmp(**rest, "--") != 0)
        *slot = *(*rest)++;
    return (*slot && **slot) || fail(err, EINVAL, "option '--%s' needs a value: --%s %s",
                                     option->name, option->name, option->value);
}

static bool parse_long(struct call *call, const char *word, char ***rest, struct error *err)
{
    struct span value = span_of(word + 2);
    struct span name = span_split(&value, '=');
    const struct command_option *option = find_option(call->command, name);
    if (option)
        return set_option(call, option, value.data, rest, err);
    call->help = span_is(name, "help");
    call->version = span_is(name, "version");
    return call->help || call->version || fail_unknown(call->command, word, err);
}

static bool parse_letters(struct call *call, const char *word, char ***rest, struct error *err)
{
    for (const char *letter = word + 1; *letter; letter++) {
        const struct command_option *option = find_letter(call->command, *letter);
        if (option && option->value)
            return set_option(call, option, letter[1] ? letter + 1 : NULL, rest, err);
        if (option)
            call->values[option - call->command->options] = "";
        else if (*letter == 'h')
            call->help = true;
        else if (*letter == 'V')
            call->version = true;
        else
            return fail_unknown(call->command, word, err);
    }
    return true;
}

bool call_parse(struct call *call, const struct command *command, char **words, struct error *err)
{
    *call = (struct call){.command = command, .operands = words};
    bool options_ended = false;
    for (char **rest = words; *rest;) {
        char *word = *rest++;
        if (options_ended || word[0] != '-' || word[1] == '\0') {
            call->operands[call->count++] = word;
            options_ended |= command->takes_command;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (!(word[1] == '-' ? parse_long : parse_letters)(call, word, &rest, err)) {
            return false;
        }
        if (call->help || call->version)
            return true;
    }
    call->operands[call->count] = NULL;
    if (call->count > command->max_operands)
        return fail(err, EINVAL, "one argument too many: '%s'",
                    call->operands[command->max_operands]);
    return call->count >= command->min_operands ||
           fail(err, EINVAL, "missing %s", command->takes_command ? "COMMAND" : "an argument");
}

const char *call_option(const struct call *call, const char *name)
{
    const struct command_option *option = find_option(call->command, span_of(name));
    return option ? call->values[option - call->command->options] : NULL;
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
