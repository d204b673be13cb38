#include "catalog/naming.h"

#include <fnmatch.h>

static const struct solver {
    const char *pattern;
    const char *directory;
} solvers[] = {
#include "catalog/solvers.def"
};

struct file_name naming_file(const char *stem, struct md5 md5, size_t digits)
{
    struct file_name file;
    char *end = stpcpy(file.text, stem);
    *end++ = '.';
    end = mempcpy(end, md5_format(md5).text, digits);
    memcpy(end, ".co", sizeof ".co");
    return file;
}

/* These names have no ".o", and are not to be marked for it. */
static struct stem foreign_stem(struct span name, const char *mark, bool *failed)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, name);
    buffer_printf(&text, "%s.o", mark);
    *failed |= text.failed;
    return stem_of(buffer_span(&text));
}

void naming_foreign(const char *directory, const struct store_key *key, const char *arch,
                    const char *mark, struct buffer *path)
{
    struct stem stem = foreign_stem(key->name, mark, &path->failed);
    if (directory) {
        buffer_printf(path, "%s/%s", directory,
                      naming_file(stem.text, md5_of_args(arch, key->args), DIGEST_DIGITS).text);
        return;
    }
    bool is_dots =
        key->directory.size == 0 || span_is(key->directory, ".") || span_is(key->directory, "..");
    buffer_printf(path, "%s/%s.co",
                  foreign_stem(key->directory, is_dots ? "_" : "", &path->failed).text, stem.text);
}

/* fnmatch is slow enough to show in the time to mount, so a pattern's first literal goes ahead. */
static bool matches(const char *pattern, const char *source, size_t size)
{
    if (pattern[0] == '*') {
        if (!memmem(source, size, pattern + 1, strcspn(pattern + 1, "*?[")))
            return false;
    } else {
        size_t same = 0;
        while (pattern[same] && pattern[same] == source[same])
            same++;
        char next = pattern[same];
        if (next && next != '*' && next != '?' && next != '[')
            return false;
    }
    return fnmatch(pattern, source, 0) == 0;
}

static const char *find_solver(const char *source, size_t size)
{
    /* Keys arrive sorted by name, and many share one. */
    static _Thread_local struct stem last_source;
    static _Thread_local const char *last_directory;
    if (strcmp(last_source.text, source) == 0)
        return last_directory;
    memcpy(last_source.text, source, size + 1);
    last_directory = NULL;
    for (size_t i = 0; i < COUNT_OF(solvers) && !last_directory; i++)
        if (matches(solvers[i].pattern, source, size))
            last_directory = solvers[i].directory;
    return last_directory;
}

const char *naming_solver(const char *stem, struct stem *scratch)
{
    char *source = scratch->text;
    size_t size = strlen(stem) - span_ends(span_of(stem), "%");
    *(char *)mempcpy(source, stem, size) = '\0';
    const char *directory = find_solver(source, size);
    if (directory)
        return directory;
    source[strcspn(source, ".")] = '\0';
    return source[0] ? source : "%";
}

bool naming_is_solver(const char *directory)
{
    for (size_t i = 0; i < COUNT_OF(solvers); i++)
        if (strcmp(solvers[i].directory, directory) == 0)
            return true;
    return false;
}

bool naming_split(const char *file, struct span *stem, struct span *digest)
{
    struct span name = span_of(file);
    if (!span_ends(name, ".co"))
        return false;
    name.size -= sizeof ".co" - 1;
    const char *dot = memrchr(name.data, '.', name.size);
    if (!dot)
        return false;
    *stem = span_head(name, (size_t)(dot - name.data));
    *digest = span_skip(name, stem->size + 1);
    return stem->size <= STEM_MAX &&
           (digest->size == DIGEST_DIGITS || digest->size == MD5_DIGITS) &&
           md5_parse(*digest, &(struct md5){0});
}

bool naming_is_kernel(const char *directory, const char *file, struct error *err)
{
    struct span stem;
    struct span digest;
    refuse(err, EINVAL);
    if (!naming_split(file, &stem, &digest))
        return false;
    AUTO_BUFFER struct buffer name = {0};
    bool canonical = stem_is_cut(stem) || stem_to_name(stem, &name);
    if (!buffer_ok(&name, err) || !canonical)
        return false;
    struct stem text = {0};
    struct stem scratch;
    memcpy(text.text, stem.data, stem.size);
    return strcmp(naming_solver(text.text, &scratch), directory) == 0;
}
