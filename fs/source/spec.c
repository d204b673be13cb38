#include "source/spec.h"

#include "base/buffer.h"
#include "base/path.h"

#define AUTO_WORD "auto"

/* The first counts only before an absolute path: "packs=x" is a file's name. */
static const char *const prefixes[] = {[SOURCE_PACKS] = "packs=", [SOURCE_LIBS] = "libs="};

void source_spec_free(struct source_spec *spec)
{
    for (size_t i = 0; i < spec->count; i++) {
        free(spec->parts[i].path);
        free(spec->parts[i].mirror);
    }
    free(spec->parts);
    *spec = (struct source_spec){0};
}

bool source_spec_add(struct source_spec *spec, enum source_kind kind, const char *path,
                     struct error *err)
{
    if (spec->count && (kind == SOURCE_AUTO || spec->parts[0].kind == SOURCE_AUTO))
        return fail(err, EINVAL,
                    "auto cannot be combined with other stores" REMEDY "give the stores' paths");
    if (kind != SOURCE_AUTO && !path[0])
        return fail(err, EINVAL,
                    "SOURCE is empty" REMEDY "give a store, a directory of stores, or auto");
    AUTO_FREE char *copy =
        kind == SOURCE_PACKS && path[0] != '/' ? path_absolute(path) : strdup(path);
    struct source_part *parts =
        copy ? reallocarray(spec->parts, spec->count + 1, sizeof *parts) : NULL;
    if (!parts)
        return fail_on_path(err, path);
    parts[spec->count++] = (struct source_part){kind, STEAL(copy), NULL};
    spec->parts = parts;
    return true;
}

bool source_spec_set_mirror(struct source_spec *spec, const char *mirror, struct error *err)
{
    struct source_part *last = spec->count ? &spec->parts[spec->count - 1] : NULL;
    if (!last || last->kind != SOURCE_PACKS)
        return fail(err, EINVAL, "a mirror needs packs=DIR at the end of SOURCE");
    free(last->mirror);
    return (last->mirror = allocated(strdup(mirror), err)) != NULL;
}

static enum source_kind kind_of(const char *text)
{
    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++)
        if (prefixes[kind] && span_starts(span_of(text), prefixes[kind]) &&
            (kind == SOURCE_LIBS ? text[strlen(prefixes[kind])] != '\0'
                                 : text[strlen(prefixes[kind])] == '/'))
            return (enum source_kind)kind;
    return SOURCE_PATH;
}

/*
 * Two kinds of path would be misread, and are printed in another spelling of the same file: with
 * "./" before a keyword, and with "/" between a final backslash and the next colon. A path that is
 * already spelt so gets one more, so that the parser can always take one off.
 */
static bool needs_dot(const char *path)
{
    while (span_starts(span_of(path), "./"))
        path += 2;
    return strcmp(path, AUTO_WORD) == 0 || kind_of(path) != SOURCE_PATH;
}

static bool needs_slash(struct span path)
{
    while (span_ends(path, "/"))
        path.size--;
    return span_ends(path, "\\");
}

static bool add_text(struct source_spec *spec, const char *text, struct error *err)
{
    enum source_kind kind = kind_of(text);
    if (kind != SOURCE_PATH)
        text += strlen(prefixes[kind]);
    else if (text[0] == '.' && needs_dot(text))
        text += 2;
    return source_spec_add(spec, kind, text, err);
}

bool source_spec_parse(struct source_spec *spec, const char *text, struct error *err)
{
    if (strcmp(text, AUTO_WORD) == 0)
        return source_spec_add(spec, SOURCE_AUTO, "", err);
    /* An empty part is what "$UNSET:path" leaves. Only such parts are an error. */
    if (!text[strspn(text, ":")])
        return source_spec_add(spec, SOURCE_PATH, "", err);
    while (*(text += strspn(text, ":"))) {
        AUTO_BUFFER struct buffer part = {0};
        for (; *text && *text != ':'; text++) {
            text += text[0] == '\\' && text[1] == ':';
            buffer_add(&part, (struct span){text, 1});
        }
        if (*text && needs_slash(buffer_span(&part)))
            buffer_resize(&part, part.size - 1);
        if (!buffer_ok(&part, err) || !add_text(spec, buffer_span(&part).data, err))
            return false;
    }
    return true;
}

char *source_spec_print(const struct source_spec *spec)
{
    if (spec->count == 0 || spec->parts[0].kind == SOURCE_AUTO)
        return strdup(spec->count ? AUTO_WORD : "");
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < spec->count; i++) {
        const char *path = spec->parts[i].path, *prefix = prefixes[spec->parts[i].kind];
        buffer_add_text(&text, prefix ? prefix : needs_dot(path) ? "./" : "");
        for (const char *at = path; *at; at++)
            buffer_add(&text, *at == ':' ? span_of("\\:") : (struct span){at, 1});
        if (i + 1 < spec->count)
            buffer_add_text(&text, needs_slash(span_of(path)) ? "/:" : ":");
    }
    return text.failed ? NULL : STEAL(text.data);
}
