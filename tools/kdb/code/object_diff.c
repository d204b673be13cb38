#include "kdb/code/object_diff.h"

#include "base/log.h"
#include "kdb/cli/resource_diff.h"

/* No diff at all would read as the same instructions. */
static bool explain(struct diff_side side, struct error *err)
{
    AUTO_METADATA struct metadata metadata = {0};
    struct error why;
    if (metadata_read(side.object, side.arch, &metadata, &why))
        return true;
    bool flushed = output_flush(err);
    log_warning("%s: %s, so the code is not compared", side.title, why.reason);
    return flushed;
}

bool object_diff_print(struct diff_side old, struct diff_side new, bool with_code,
                       struct error *err)
{
    AUTO_RESOURCE_DIFF struct resource_diff diff = {0};
    AUTO_BUFFER struct buffer resources = {0}, code = {0};
    if (!resource_diff_read(&diff, old.object, new.object, new.arch))
        return !with_code || (explain(old, err) && explain(new, err));
    resource_diff_describe(&diff, &resources);
    return buffer_ok(&resources, err) && output_write(buffer_span(&resources), err) &&
           (!with_code ||
            (code_diff(old, new, &code, err) && code_diff_print(buffer_span(&code), err)));
}

bool object_diff_put(json_t **object, struct diff_side old, struct diff_side new, bool with_code,
                     struct error *err)
{
    AUTO_RESOURCE_DIFF struct resource_diff diff = {0};
    AUTO_BUFFER struct buffer code = {0};
    bool is_code = resource_diff_read(&diff, old.object, new.object, new.arch);
    json_put(object, "entry_points", is_code ? resource_diff_json(&diff) : json_null());
    if (with_code && is_code && !code_diff(old, new, &code, err)) {
        json_decref(STEAL(*object));
        return false;
    }
    if (with_code)
        json_put_text(object, "code", is_code ? buffer_span(&code) : (struct span){0});
    return true;
}
