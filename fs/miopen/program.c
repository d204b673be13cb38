#include "miopen/program.h"

#include "base/executable.h"
#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>

#define HEAD_MAX 1024
#define LINE_WORDS_MAX 16
#define NESTING_MAX 5 /* as in the kernel */

/* What pip writes when the interpreter's path is too long for a "#!" line, or has a space. */
#define PIP_PREFIX "#!/bin/sh\n'''exec' "

bool program_is_python(const char *path)
{
    const char *name = path_base(path);
    if (!span_starts(span_of(name), "python"))
        return false;
    const char *version = name + strlen("python");
    return version[strspn(version, "0123456789.dmt")] == '\0';
}

static char *const *skip_env(char *const *words)
{
    if (!*words || strcmp(path_base(*words), "env") != 0)
        return words;
    for (words++; *words && (**words == '-' || strchr(*words, '=')); words++) {
        bool has_value = strcmp(*words, "-u") == 0 || strcmp(*words, "-C") == 0;
        words += has_value && words[1];
    }
    return words;
}

/* `name` may go on with "=VALUE". */
static void unset(struct vector *settings, const char *name)
{
    size_t size = strcspn(name, "="), kept = 0;
    for (size_t i = 0; i < settings->count; i++) {
        const char *setting = settings->items[i];
        if (strncmp(setting, name, size) != 0 || setting[size] != '=')
            settings->items[kept++] = settings->items[i];
    }
    settings->count = kept;
}

bool program_environment(char *const *words, struct vector *settings, struct error *err)
{
    char *const *end = skip_env(words);
    if (end == words)
        return true;
    for (char **setting = environ; *setting; setting++)
        if (!vector_add(settings, *setting, err))
            return false;
    while (++words < end) {
        struct span word = span_of(*words);
        if (span_is(word, "-i") || span_is(word, "-") || span_is(word, "--ignore-environment")) {
            settings->count = 0;
        } else if (span_is(word, "-u") && words[1]) {
            unset(settings, *++words);
        } else if (span_starts(word, "-u") || span_starts(word, "--unset=")) {
            unset(settings, *words + strlen(word.data[1] == 'u' ? "-u" : "--unset="));
        } else if (word.data[0] != '-' && strchr(*words, '=')) {
            unset(settings, *words);
            if (!vector_add(settings, *words, err))
                return false;
        }
    }
    return vector_add(settings, NULL, err);
}

/* Splits a script's "#!" line into `words`, which point into `head`. False if it has none. */
static bool read_script_line(const char *path, char *head, char **words)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_MAX - 1);
    if (size < 2 || memcmp(head, "#!", 2) != 0)
        return false;
    head[size] = '\0';
    bool by_pip = span_starts(span_of(head), PIP_PREFIX);
    char *line = head + (by_pip ? strlen(PIP_PREFIX) : 2);
    const char *separators = " \t\r";
    if (by_pip && (*line == '"' || *line == '\''))
        separators = *line == '"' ? "\"" : "'";
    line[strcspn(line, "\n")] = '\0';
    char *state = NULL;
    size_t count = 0;
    for (char *word = strtok_r(line, separators, &state); word && count < LINE_WORDS_MAX;
         word = strtok_r(NULL, separators, &state))
        words[count++] = word;
    words[count] = NULL;
    return count > 0;
}

char *program_interpreter(char *const *words)
{
    char head[HEAD_MAX];
    char *line[LINE_WORDS_MAX + 1];
    for (int depth = 0; depth < NESTING_MAX; depth++, words = line) {
        const char *name = *skip_env(words);
        AUTO_FREE char *path = name ? executable_find(name) : NULL;
        if (!path || !read_script_line(path, head, line))
            return STEAL(path);
    }
    return NULL;
}
