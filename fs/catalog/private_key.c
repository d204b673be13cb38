#include "catalog/private_key.h"

#include "base/bounds.h"
#include "base/text.h"
#include "catalog/internal.h"

static const char *const flaw_names[] = {
    [FLAW_CUT] = "cut", [FLAW_NOT_CODE] = "not-code", [FLAW_OTHER_ARCH] = "other-arch"};

void private_key_fields_free(struct private_key_fields *fields)
{
    buffer_free(&fields->arch);
    buffer_free(&fields->path);
    buffer_free(&fields->name);
    buffer_free(&fields->args);
}

static enum flaw parse_flaw(struct span text)
{
    for (size_t i = FLAW_CUT; i < COUNT_OF(flaw_names); i++)
        if (span_is(text, flaw_names[i]))
            return (enum flaw)i;
    return FLAW_CUT; /* The safe guess: it keeps the bytes from MIOpen. */
}

static bool parse_field(struct span key, struct span value, const struct store_key *row,
                        struct private_key_fields *fields)
{
    if (span_is(key, "path")) {
        buffer_add(&fields->arch, span_split(&value, '/'));
        return span_equal(value, row->name) && text_decode(&fields->path, value);
    }
    if (span_is(key, "name"))
        return text_decode(&fields->name, value);
    if (span_is(key, "args"))
        return text_decode(&fields->args, value);
    if (span_is(key, "md5")) {
        fields->has_md5 = value.size == MD5_DIGITS && md5_parse(value, &fields->md5);
        return fields->has_md5;
    }
    if (span_is(key, "gpu") && value.size < sizeof fields->gpu.text)
        *(char *)mempcpy(fields->gpu.text, value.data, value.size) = '\0';
    if (span_is(key, "flaw"))
        fields->flaw = parse_flaw(value);
    return true;
}

bool private_key_parse(const struct store_key *key, struct private_key_fields *fields,
                       struct error *err)
{
    bool valid = span_starts(key->args, PRIVATE_KEY_VERSION_PREFIX);
    struct span rest = span_skip(key->args, sizeof PRIVATE_KEY_VERSION_PREFIX - 1);
    while (valid && rest.data) {
        struct span value = span_split(&rest, ';');
        struct span name = span_split(&value, '=');
        valid = value.data && parse_field(name, value, key, fields);
    }
    /* Only the canonical spelling, or a write could not find the row to replace it. */
    AUTO_BUFFER struct buffer spelling = {0};
    text_encode(&spelling, buffer_span(&fields->path), ";");
    if (fields->arch.failed || fields->path.failed || fields->name.failed || fields->args.failed ||
        spelling.failed)
        return fail_memory(err);
    return (valid && spelling.size && span_equal(buffer_span(&spelling), key->name)) ||
           fail(err, EINVAL, "a %s row that is malformed, or from a newer version",
                PRIVATE_KEY_PREFIX);
}

void private_key_name(const struct entry *entry, struct buffer *name)
{
    AUTO_BUFFER struct buffer path = {0};
    entry_path(entry, &path);
    text_encode(name, span_skip(buffer_span(&path), strlen(entry_arch(entry)->name) + 1), ";");
    name->failed |= path.failed;
}

static struct private_key *allocate(struct span name, struct span args, const struct key_hint *hint,
                                    struct error *err)
{
    struct private_key *private_key =
        allocated(malloc(sizeof *private_key + name.size + args.size), err);
    if (!private_key)
        return NULL;
    char *strings = (char *)(private_key + 1);
    private_key->hint = *hint;
    args_ref(hint->args);
    name_ref(hint->name);
    private_key->name = (struct span){memcpy(strings, name.data, name.size), name.size};
    private_key->args = (struct span){memcpy(strings + name.size, args.data, args.size), args.size};
    return private_key;
}

void private_key_free(struct catalog *catalog, struct private_key *private_key)
{
    if (!private_key)
        return;
    args_unref(catalog, private_key->hint.args);
    name_unref(catalog, private_key->hint.name);
    free(private_key);
}

struct private_key *private_key_of(const struct store_key *key, struct error *err)
{
    return allocate(key->name, key->args, &(struct key_hint){0}, err);
}

/* Left out if the row's key would pass the limit, and could then not be listed. */
static void add_field(struct buffer *value, const char *key, struct span text)
{
    size_t size = value->size;
    buffer_printf(value, ";%s=", key);
    text_encode(value, text, ";");
    if (value->size > KEY_MAX)
        buffer_resize(value, size);
}

struct private_key *private_key_compose(const struct entry *entry, const struct key_hint *hint,
                                        struct error *err)
{
    AUTO_BUFFER struct buffer name = {0};
    private_key_name(entry, &name);
    if (!buffer_ok(&name, err))
        return NULL;
    AUTO_BUFFER struct buffer value = {0};
    buffer_printf(&value, PRIVATE_KEY_VERSION_PREFIX "path=%s/%s", entry_arch(entry)->name,
                  name.data);
    if (hint->flaw != FLAW_NONE)
        add_field(&value, "flaw", span_of(flaw_names[hint->flaw]));
    if (hint->gpu.text[0])
        add_field(&value, "gpu", span_of(hint->gpu.text));
    if (hint->name)
        add_field(&value, "name", hint->name->text);
    if (hint->args && hint->args->has_md5)
        add_field(&value, "md5", span_of(md5_format(hint->args->md5).text));
    if (hint->args && hint->args->text)
        add_field(&value, "args", args_text(hint->args));
    return buffer_ok(&value, err) ? allocate(buffer_span(&name), buffer_span(&value), hint, err)
                                  : NULL;
}

struct private_key *private_key_restore(struct catalog *catalog, struct arch *arch,
                                        const struct store_key *key,
                                        const struct private_key_fields *fields, struct error *err)
{
    struct key_hint hint = {.flaw = fields->flaw, .gpu = fields->gpu};
    struct span text = buffer_span(&fields->args);
    if (fields->args.data)
        hint.args = keys_learn_args(catalog, arch, text, md5_of_args(arch->name, text), err);
    else if (fields->has_md5)
        hint.args = keys_learn_md5(catalog, arch, fields->md5, err);
    if (!hint.args && (fields->args.data || fields->has_md5))
        return NULL;
    if (fields->name.data) {
        hint.name = keys_learn_name(catalog, buffer_span(&fields->name), err);
        if (!hint.name)
            return NULL;
    }
    return allocate(key->name, key->args, &hint, err);
}
