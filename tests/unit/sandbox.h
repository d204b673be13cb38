/* A temporary working directory for each test, with the log captured, and ways to fill it. */
#pragma once

#include "base/buffer.h"
#include "base/vector.h"

#include "unit.h"

#define SANDBOXED(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, sandbox_leave)

/* A user who is not root. */
#define STRANGER 4242

int sandbox_enter(void **state);
int sandbox_leave(void **state);

/* The absolute form of a relative path. Lasts until the test ends. */
const char *sandbox_path(const char *name);

/* Runs a shell command, which must succeed. */
void sandbox_run(const char *command);

/* Writes a store in MIOpen's schema, with one row. */
void sandbox_store(const char *name, const char *args, struct span object);

/* Opens SOURCE as if for a mount on "mnt". */
struct source *sandbox_source(const char *text, struct error *err);

/* The paths of `struct source_file` items, relative and separated by spaces. */
const char *sandbox_names(const struct vector *files);

/* How often the log holds `text`. */
int sandbox_logged(const char *text);

void sandbox_needs_root(void);

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                           \
    } while (0)
