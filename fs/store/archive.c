#include "store/archive.h"

#include "base/path.h"
#include "base/shell.h"

#define TAR_MAGIC_OFFSET 257

const char *archive_kind(struct span head)
{
    if (span_starts(head, "PK\3\4"))
        return "zip";
    if (span_starts(head, "!<arch>\ndebian"))
        return "deb";
    if (span_starts(head, "\xed\xab\xee\xdb"))
        return "rpm";
    return span_starts(span_skip(head, TAR_MAGIC_OFFSET), "ustar") ? "tar" : NULL;
}

void archive_command(const char *kind, const char *path, const char *directory, struct buffer *out)
{
    /* Around the archive and the directory. cpio 2.13 may extract before its -D takes effect. */
    static const char *const commands[][4] = {
        {"tar", "tar -xf ", " -C ", ""},
        {"zip", "unzip -q ", " '*.*kdb*' -d ", ""},
        {"deb", "dpkg-deb -x ", " ", ""},
        {"rpm", "rpm2cpio ", " | (cd ", " && cpio -id '*.*kdb*')"},
    };
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(kind, commands[i][0]) != 0)
            continue;
        buffer_add_text(out, commands[i][1]);
        shell_quote(out, path);
        buffer_printf(out, "%s%s%s", commands[i][2], directory, commands[i][3]);
    }
}

bool archive_refuse(const char *kind, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer command = {0};
    archive_command(kind, path, ".", &command);
    bool is_package = strcmp(kind, "deb") == 0 || strcmp(kind, "rpm") == 0;
    error_set(err, EINVAL, NULL, "%s %s %s, not a store" REMEDY "get the store out with: %s",
              kind[0] == 'r' ? "an" : "a", path_has_extension(path, ".whl") ? "wheel's zip" : kind,
              is_package ? "package" : "archive", buffer_span(&command).data);
    err->cause = CAUSE_ARCHIVE;
    err->detail = kind;
    return false;
}
