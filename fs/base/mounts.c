#include "base/mounts.h"

#include "base/buffer.h"
#include "base/text.h"

#include <stdio.h>
#include <sys/sysmacros.h>

/* Columns of mountinfo, from 0. */
#define COLUMN_DEVICE 2
#define COLUMN_POINT 4

/* The last mount that has `value` in `column`. */
static struct mount_info find(int column, struct span value)
{
    struct mount_info info = {0};
    FILE *table = fopen("/proc/self/mountinfo", "re");
    if (!table)
        return info;
    AUTO_FREE char *text = NULL;
    for (size_t room = 0; getline(&text, &room, table) > 0;) {
        struct span line = {text, strcspn(text, "\n")};
        for (int i = 0; i < column; i++)
            span_split(&line, ' ');
        if (!span_equal(span_split(&line, ' '), value))
            continue;
        while (line.data && !span_is(span_split(&line, ' '), "-"))
            continue;
        struct span type = span_split(&line, ' ');
        info = (struct mount_info){0};
        text_printable(info.type, sizeof info.type, type);
        for (span_split(&line, ' ') /* the source */; line.data;) {
            struct span flag = span_split(&line, ',');
            info.read_only |= span_is(flag, "ro");
            info.sync |= span_is(flag, "sync");
        }
    }
    fclose(table);
    return info;
}

struct mount_info mounts_at(const char *path)
{
    AUTO_BUFFER struct buffer escaped = {0};
    for (; *path; path++)
        buffer_printf(&escaped, strchr(" \t\n\\", *path) ? "\\%03o" : "%c", *path);
    return find(COLUMN_POINT, buffer_span(&escaped));
}

struct mount_info mounts_of_device(dev_t device)
{
    char text[32];
    snprintf(text, sizeof text, "%u:%u", major(device), minor(device));
    return find(COLUMN_DEVICE, span_of(text));
}
