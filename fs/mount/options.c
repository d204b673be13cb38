#include "mount/options.h"

#include "base/account.h"
#include "base/nearest.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/target.h"
#include "mount/option_table.h"

#include <getopt.h>

#define ID_MAX (UINT32_MAX - 1) /* all ones means "nobody" to chown(2) */

struct parser {
    struct options *options;
    struct buffer *unknown; /* the first unknown name; -s may yet come and forgive it */
    bool sloppy;
};

static bool fail_unknown(struct span name, struct error *err)
{
    struct nearest nearest = nearest_begin(name);
    for (size_t i = 0; i < COUNT_OF(option_rules); i++)
        nearest_offer(&nearest, option_rules[i].name);
    for (size_t i = 0; i < COUNT_OF(ignored_options); i++)
        nearest_offer(&nearest, ignored_options[i]);
    error_set(err, EINVAL, NULL, "unknown option '%.*s'", SPAN_BRIEF(name));
    return nearest_suggest(&nearest, "", err);
}

static bool set_text(char **field, char *text, struct error *err)
{
    free(*field);
    *field = text;
    return text || fail_errno(err, "cannot read the options");
}

static bool set_owner(struct options *options, bool is_user, const char *value, struct error *err)
{
    uint64_t id;
    if (text_number(span_of(value), 10, ID_MAX, &id)) {
        *(is_user ? &options->uid : &options->gid) = (unsigned)id;
        return true;
    }
    return (is_user ? account_find_user(value, &options->uid)
                    : account_find_group(value, &options->gid)) ||
           fail(err, EINVAL, "%s=%s: not a %s's number or name", is_user ? "uid" : "gid", value,
                is_user ? "user" : "group");
}

static bool apply_value(struct options *options, const struct option_rule *rule, const char *value,
                        struct error *err)
{
    uint64_t number;
    if (!options->fixed)
        options->fixed = rule->name;
    switch (rule->kind) {
    case OPTION_USERDB:
        return set_text(&options->userdb, strdup(value), err);
    case OPTION_SYSDB:
        return set_text(&options->sysdb, path_absolute(value), err);
    case OPTION_OF_JOB:
        return set_text((void *)((char *)options + rule->flag), path_absolute(value), err);
    case OPTION_FSNAME:
        return set_text(&options->fsname, strdup(value), err);
    case OPTION_CU:
        if (!text_number(span_of(value), 10, CU_MAX, &number) || number == 0)
            return fail(err, EINVAL, "cu=%s: not a decimal count of compute units from 1 to %d",
                        value, CU_MAX);
        options->cu = (unsigned)number;
        return true;
    case OPTION_CACHE_SIZE:
        options->has_cache_size = true;
        return text_size(span_of(value), &options->cache_size) ||
               fail(err, EINVAL, "cache_size=%s: not a size such as 512K, 64M or 1G", value);
    case OPTION_UMASK:
        if (!text_number(span_of(value), 8, 0777, &number))
            return fail(err, EINVAL, "umask=%s: not an octal mask such as 002", value);
        options->umask = (mode_t)number;
        options->has_umask = true;
        return true;
    case OPTION_LABEL:
        return vector_adopt(&options->labels, text_format("%s=\"%s\"", rule->name, value), err);
    default:
        return set_owner(options, rule->kind == OPTION_UID, value, err);
    }
}

static void apply_switch(struct options *options, const struct option_rule *rule)
{
    if (rule->kind == OPTION_SET_FLAG && rule->flag & ATIME_FLAGS)
        options->flags &= ~ATIME_FLAGS;
    if (rule->kind == OPTION_SET_FLAG)
        options->flags |= rule->flag;
    else if (rule->kind == OPTION_CLEAR_FLAG)
        options->flags &= ~rule->flag;
    else if (rule->kind == OPTION_REMOUNT)
        options->action = ACTION_REMOUNT;
    else
        *((bool *)options + rule->flag) = true;
}

/* `item` is "name" or "name=value", with a NUL after it. */
static bool apply_item(struct parser *parser, struct span item, struct error *err)
{
    struct span value = item;
    struct span name = span_split(&value, '=');
    if (item.size == 0 || span_starts(name, "x-") || span_starts(name, "X-"))
        return true;
    for (size_t i = 0; i < COUNT_OF(option_rules); i++) {
        const struct option_rule *rule = &option_rules[i];
        if (!span_is(name, rule->name))
            continue;
        if (rule->value && value.size == 0)
            return fail(err, EINVAL, "option '%s' needs a value: %s=%s", rule->name, rule->name,
                        rule->value);
        if (rule->value)
            return apply_value(parser->options, rule, value.data, err);
        if (value.data)
            return fail(err, EINVAL, "option '%s' takes no value", rule->name);
        apply_switch(parser->options, rule);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(ignored_options); i++)
        if (span_is(name, ignored_options[i]))
            return true;
    if (parser->unknown->size == 0)
        buffer_add(parser->unknown, name.size ? name : item);
    return buffer_ok(parser->unknown, err);
}

/*
 * Copies one item and returns what follows it. A comma is kept by "\," as in libfuse, or by quotes
 * around the whole value as in fstab. Any other backslash or quote is part of a file's name.
 */
static const char *take_item(const char *list, struct buffer *item)
{
    size_t name = strcspn(list, "=,");
    const char *quote = strncmp(list + name, "=\"", 2) == 0 ? strchr(list + name + 2, '"') : NULL;
    if (quote && (quote[1] == ',' || quote[1] == '\0')) {
        buffer_add(item, (struct span){list, name + 1});
        buffer_add(item, span_skip((struct span){list, (size_t)(quote - list)}, name + 2));
        list = quote + 1;
    }
    for (; *list && *list != ','; list++) {
        list += list[0] == '\\' && (list[1] == ',' || list[1] == '\\');
        buffer_add(item, (struct span){list, 1});
    }
    return *list ? list + 1 : list;
}

static bool apply_list(struct parser *parser, const char *list, struct error *err)
{
    while (*list) {
        AUTO_BUFFER struct buffer item = {0};
        list = take_item(list, &item);
        if (!buffer_ok(&item, err) || !apply_item(parser, buffer_span(&item), err))
            return false;
    }
    return true;
}

static bool add_operand(struct options *options, const char *text, struct error *err)
{
    if (options->mountpoint)
        return fail(err, EINVAL,
                    "one argument too many: '%s'" REMEDY "join several stores with ':'", text);
    *(options->source ? &options->mountpoint : &options->source) = text;
    return true;
}

static bool set_ready_fd(struct options *options, const char *text, struct error *err)
{
    uint64_t number;
    if (!text_number(span_of(text), 10, INT32_MAX, &number) || number <= STDERR_FILENO)
        return fail(err, EINVAL, "--ready-fd %s: not a descriptor's number from 3 up", text);
    options->ready_fd = (int)number;
    return true;
}

/* `word` is the argument that `letter` came from. */
static bool apply_letter(struct parser *parser, int letter, const char *word, struct error *err)
{
    switch (letter) {
    case 1:
        return add_operand(parser->options, optarg, err);
    case 'o':
        return apply_list(parser, optarg, err);
    case 'r':
        return apply_list(parser, "ro", err);
    case 'w':
        return apply_list(parser, "rw", err);
    case 'd':
        return apply_list(parser, "debug", err);
    case 'f':
        parser->options->foreground = true;
        return true;
    case 'q':
        parser->options->quiet = true;
        return true;
    case 'S':
        parser->options->supervised = true;
        return true;
    case 'R':
        return set_ready_fd(parser->options, optarg, err);
    case 's':
        parser->sloppy = true;
        return true;
    case 'n':
    case 'v':
    case 't':
        return true; /* mount(8) hands these to every helper */
    case ':':
        return fail(err, EINVAL, "option '%s' needs a value", word);
    default:
        return fail(err, EINVAL, "unknown option '%s'", word);
    }
}

static bool finish(const struct parser *parser, struct error *err)
{
    struct options *options = parser->options;
    if (parser->unknown->size && !parser->sloppy)
        return fail_unknown(buffer_span(parser->unknown), err);
    if (!options->mountpoint)
        return fail(err, EINVAL, "missing %sMOUNTPOINT", options->source ? "" : "SOURCE and ");
    if (!options->source[0] || !options->mountpoint[0])
        return fail(err, EINVAL, "%s is empty", options->source[0] ? "MOUNTPOINT" : "SOURCE");
    if (options->allow_other && options->allow_root)
        return fail(err, EINVAL, "allow_other and allow_root exclude each other");
    if ((options->job.indexes || options->job.mirror) &&
        (!options->supervised || !options->userdb || options->allow_other))
        return fail(err, EINVAL, "the job_ options are for kdb run alone");
    options->foreground |= options->debug || options->supervised;
    /* Or else every local user could write. */
    options->default_permissions |= options->allow_other || options->allow_root;
    return true;
}

bool options_parse(struct options *options, int argc, char *const *argv, struct error *err)
{
    static const struct option words[] = {
        {"help", no_argument, NULL, 'h'},           {"version", no_argument, NULL, 'V'},
        {"foreground", no_argument, NULL, 'f'},     {"options", required_argument, NULL, 'o'},
        {"ready-fd", required_argument, NULL, 'R'}, {"quiet", no_argument, NULL, 'q'},
        {"supervised", no_argument, NULL, 'S'},     {0}};
    *options = (struct options){.uid = getuid(),
                                .gid = getgid(),
                                .umask = 022,
                                .flags = MS_NOSUID | MS_NODEV,
                                .ready_fd = -1};
    AUTO_BUFFER struct buffer unknown = {0};
    struct parser parser = {options, &unknown, false};
    optind = 0;
    for (;;) {
        int next = optind ? optind : 1;
        /* The "-" yields operands in place, whatever POSIXLY_CORRECT says. */
        int letter = getopt_long(argc, argv, "-:hVfdrwsnvo:t:", words, NULL);
        if (letter == -1)
            break;
        if (letter == 'h' || letter == 'V') {
            options->action = letter == 'h' ? ACTION_HELP : ACTION_VERSION;
            return true;
        }
        if (!apply_letter(&parser, letter, argv[next], err))
            return false;
    }
    for (int i = optind; i < argc; i++) {
        if (!add_operand(options, argv[i], err))
            return false;
    }
    return finish(&parser, err);
}

void options_free(struct options *options)
{
    free(options->userdb);
    free(options->sysdb);
    free(options->fsname);
    free(options->job.indexes);
    free(options->job.opens);
    free(options->job.mirror);
    free(options->job.uses);
    vector_free_items(&options->labels);
}
