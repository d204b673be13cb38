#include "kdb/cli/json.h"

#include "base/text.h"
#include "kdb/cli/output.h"

void json_put(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0)
        json_decref(STEAL(*object));
}

void json_push(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) != 0)
        json_decref(STEAL(*array));
}

json_t *json_text(struct span text)
{
    if (!text.data)
        return json_null();
    AUTO_BUFFER struct buffer valid = {0};
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        size_t size = text_character(span_skip(text, at));
        if (!size) {
            buffer_add(&valid, span_skip(span_head(text, at), copied));
            buffer_add_text(&valid, TEXT_REPLACEMENT);
            copied = at + 1;
        }
        at += size ? size : 1;
    }
    buffer_add(&valid, span_skip(text, copied));
    return valid.failed ? NULL : json_stringn(buffer_span(&valid).data, valid.size);
}

void json_put_text(json_t **object, const char *key, struct span text)
{
    json_t *value = json_text(text);
    /* A replacement is longer than the byte that it stands for. */
    bool exact = json_string_length(value) == text.size;
    json_put(object, key, value);
    if (exact || !*object)
        return;
    AUTO_BUFFER struct buffer hex = {0};
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(&hex, "%02x", (unsigned char)text.data[i]);
    AUTO_FREE char *hex_key = text_format("%s_hex", key);
    json_put(object, hex_key, hex.failed ? NULL : json_string(hex.data));
}

void json_put_string(json_t **object, const char *key, const char *text)
{
    json_put_text(object, key, text ? span_of(text) : (struct span){NULL, 0});
}

void json_put_number(json_t **object, const char *key, uint64_t number)
{
    json_put(object, key,
             number > INT64_MAX ? json_real((double)number) : json_integer((json_int_t)number));
}

static char *dump(json_t *value, size_t flags, struct error *err)
{
    /* With more digits, 0.1 would print as 0.10000000000000001. */
    char *text =
        json_dumps(value, flags | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_decref(value);
    return allocated(text, err);
}

static bool write_value(const char *before, json_t *value, size_t flags, struct error *err)
{
    AUTO_FREE char *text = dump(value, flags, err);
    return text && output_write(span_of(before), err) && output_write(span_of(text), err);
}

bool json_print(json_t *value, struct error *err)
{
    return write_value("", value, JSON_INDENT(2), err) && output_write(span_of("\n"), err) &&
           output_flush(err);
}

bool json_format(json_t *value, struct buffer *out, struct error *err)
{
    AUTO_FREE char *text = dump(value, JSON_INDENT(2), err);
    if (text)
        buffer_printf(out, "%s\n", text);
    return text && buffer_ok(out, err);
}

bool json_stream_add(struct json_stream *stream, json_t *item, struct error *err)
{
    const char *before = stream->begun ? ",\n" : "[\n";
    stream->begun = true;
    return write_value(before, item, 0, err);
}

bool json_stream_end(const struct json_stream *stream, struct error *err)
{
    return output_write(span_of(stream->begun ? "\n]\n" : "[]\n"), err) && output_flush(err);
}
