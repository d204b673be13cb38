#include "kdb/run/mapped.h"

#include "base/buffer.h"
#include "base/dirlist.h"
#include "base/path.h"
#include "base/text.h"
#include "preload/audit.h"

#include <fcntl.h>

#define CHUNK 65536
#define DELETED " (deleted)"
#define DEPTH_MAX 64

static struct span read_whole(int directory, const char *name, struct buffer *text)
{
    AUTO_CLOSE int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    for (size_t before = SIZE_MAX; fd >= 0 && text->size != before;) {
        before = text->size;
        buffer_read_at(text, fd, text->size, CHUNK);
    }
    return buffer_span(text);
}

/* The caller frees the path. NULL if there is none. */
static char *find_library(struct span maps)
{
    while (maps.data) {
        struct span line = span_split(&maps, '\n');
        const char *start = memchr(line.data, '/', line.size);
        if (!start || span_ends(line, DELETED))
            continue;
        AUTO_FREE char *path = strndup(start, (size_t)(line.data + line.size - start));
        if (path && audit_is_miopen(path_base(path)))
            return STEAL(path);
    }
    return NULL;
}

static bool is_audited(struct span text)
{
    return memmem(text.data, text.size, "/" AUDIT_LIBRARY, strlen("/" AUDIT_LIBRARY));
}

static void examine(int process, const char *path, mapped_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer variables = {0}, maps = {0}, again = {0};
    /* The variables are far quicker to read, but a program may have overwritten them. */
    if (is_audited(read_whole(process, "environ", &variables)) ||
        is_audited(read_whole(process, "maps", &maps)))
        return;
    AUTO_FREE char *library = find_library(buffer_span(&maps)), *root = path_join(path, "root");
    /* After an exec meanwhile, those were another program's. */
    if (library && root &&
        span_equal(read_whole(process, "environ", &again), buffer_span(&variables)))
        visit(context, root, library, buffer_span(&variables));
}

static void walk(struct span pid, int depth, mapped_visitor *visit, void *context)
{
    struct error ignored;
    AUTO(vector_free_items) struct vector threads = {0};
    AUTO_FREE char *path = text_format("/proc/%.*s", SPAN_BRIEF(pid));
    AUTO_CLOSE int process = path ? open(path, O_DIRECTORY | O_CLOEXEC) : -1;
    AUTO_CLOSE int tasks = openat(process, "task", O_DIRECTORY | O_CLOEXEC);
    if (tasks < 0 || depth > DEPTH_MAX || !dirlist_read(tasks, path, "*", &threads, &ignored))
        return;
    if (depth > 0)
        examine(process, path, visit, context);
    for (size_t i = 0; i < threads.count; i++) {
        AUTO_BUFFER struct buffer children = {0};
        AUTO_FREE char *name = path_join(threads.items[i], "children");
        for (struct span rest = read_whole(tasks, name ? name : "", &children); rest.size;)
            walk(span_split(&rest, ' '), depth + 1, visit, context);
    }
}

void mapped_scan(mapped_visitor *visit, void *context)
{
    walk(span_of("self"), 0, visit, context);
}
