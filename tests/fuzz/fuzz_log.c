/* The input is a job's log as it was saved: compressed, in UTF-16, in JSON, or plain. */
#include "fuzz.h"

#include "kdb/cli/log_keys.h"
#include "kdb/cli/log_text.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define TEXT_MAX ((size_t)1 << 20) /* a few bytes can unpack to gigabytes */

struct reading {
    struct logged_keys keys;
    size_t size;
};

static bool read_piece(void *context, struct span piece, struct error *err)
{
    struct reading *reading = context;
    reading->size += piece.size;
    return reading->size > TEXT_MAX ? fail(err, EFBIG, "enough")
                                    : logged_keys_add(&reading->keys, piece, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct reading reading = {0};
    char path[32];
    AUTO_CLOSE int fd = memfd_create("log", 0);
    REQUIRE(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    REQUIRE(log_text_read(path, read_piece, &reading, &err) || error_has_reason(&err));
    for (size_t i = 0; i < reading.keys.keys.count; i++) {
        const struct logged_key *key = reading.keys.keys.items[i];
        REQUIRE(logged_keys_find(&reading.keys, key->name, key->args) == key);
        REQUIRE(!memchr(key->args.data, '\n', key->args.size));
    }
    logged_keys_free(&reading.keys);
    return 0;
}
