#include "miopen/venv.h"

#include "base/executable.h"
#include "base/path.h"
#include "base/text.h"
#include "miopen/places.h"
#include "miopen/program.h"

#define PYTHON "/bin/python{,3}"

/* Without each option's grammar: a word is the command unless it may be an option's value. */
static bool starts_command(char *const *word)
{
    bool after_option = word[-1][0] == '-' && !strchr(word[-1], '=') && strcmp(word[-1], "-m") != 0;
    if (**word == '-')
        return strcmp(*word, "--") == 0;
    return strcmp(*word, "run") != 0 &&
           (!after_option || path_has_extension(*word, ".py") || program_is_python(*word));
}

/* The value of the launcher's option, or the word after a flag; else the variable's, or NULL. */
static const char *option(char *const *words, const char *name, const char *variable)
{
    size_t size = strlen(name);
    for (words++; *words && !starts_command(words); words++)
        if (strncmp(*words, name, size) == 0 && strchr("=", (*words)[size]))
            return (*words)[size] ? *words + size + 1 : words[1] ? words[1] : "";
    return variable ? places_variable(variable) : NULL;
}

static char *resolve(const char *directory, const char *name)
{
    return name[0] == '/' ? strdup(name) : path_join(directory, name);
}

/* The environment `name` of the nearest directory that has it, and a project if one is wanted. */
static char *find_above(const char *start, const char *name, bool in_project)
{
    AUTO_FREE char *directory = start ? realpath(start, NULL) : NULL;
    while (directory) {
        AUTO_FREE char *project = path_join(directory, "pyproject.toml");
        AUTO_FREE char *venv = resolve(directory, name);
        bool counts = project && venv && (!in_project || access(project, F_OK) == 0);
        char *python = counts ? places_match(span_of(venv), PYTHON) : NULL;
        if (python || strcmp(directory, "/") == 0)
            return python;
        AUTO_FREE char *below = directory;
        directory = path_directory(below);
    }
    return NULL;
}

/* In a project, uv ignores the active environment. A workspace's members share its root's. */
static char *of_uv(char *const *words)
{
    const char *directory = option(words, "--directory", "UV_WORKING_DIR");
    const char *project = option(words, "--project", "UV_PROJECT");
    const char *name = places_variable("UV_PROJECT_ENVIRONMENT");
    AUTO_FREE char *start = resolve(directory ? directory : ".", project ? project : ".");
    char *python = option(words, "--active", NULL) ? places_match_in("VIRTUAL_ENV", PYTHON) : NULL;
    if (!python && !option(words, "--no-project", NULL))
        python = find_above(start, name ? name : ".venv", true);
    if (!python)
        python = places_match_in("VIRTUAL_ENV", PYTHON);
    return python ? python : find_above(start, ".venv", false);
}

static char *of_conda(char *const *words)
{
    const char *prefix = option(words, "-p", NULL), *name = option(words, "-n", NULL);
    prefix = prefix ? prefix : option(words, "--prefix", NULL);
    name = name ? name : option(words, "--name", NULL);
    if (prefix || !name)
        return prefix ? places_match(span_of(prefix), PYTHON) : NULL;
    AUTO_FREE char *program = executable_find(words[0]);
    AUTO_FREE char *bin = program ? path_directory(program) : NULL;
    AUTO_FREE char *root = bin ? path_directory(bin) : NULL;
    AUTO_FREE char *home = places_home();
    AUTO_FREE char *own = home ? path_join(home, ".conda") : NULL;
    const char *const roots[] = {places_variable("MAMBA_ROOT_PREFIX"), root, own};
    char *python = NULL;
    for (size_t i = 0; i < COUNT_OF(roots) && !python; i++) {
        AUTO_FREE char *venv = roots[i] ? text_format("%s/envs/%s", roots[i], name) : NULL;
        python = venv ? places_match(span_of(venv), PYTHON) : NULL;
    }
    return python;
}

char *venv_of_launcher(char *const *words)
{
    struct span name = span_of(path_base(words[0]));
    bool runs = false;
    for (char *const *word = words + 1; *word && !starts_command(word); word++)
        runs |= strcmp(*word, "run") == 0;
    if (runs && span_is(name, "uv"))
        return of_uv(words);
    return runs && (span_is(name, "conda") || span_ends(name, "mamba")) ? of_conda(words) : NULL;
}

char *venv_active(void)
{
    char *python = places_match_in("VIRTUAL_ENV", PYTHON);
    return python ? python : places_match_in("CONDA_PREFIX", PYTHON);
}

char *venv_own(void)
{
    AUTO_FREE char *bin = executable_own_directory();
    AUTO_FREE char *top = bin ? path_directory(bin) : NULL;
    AUTO_FREE char *mark = top ? places_match(span_of(top), "/{pyvenv.cfg,conda-meta}") : NULL;
    return mark ? places_match(span_of(top), PYTHON) : NULL;
}

char *venv_on_path(void)
{
    char *python = executable_find("python3");
    return python ? python : executable_find("python");
}
