/* Where Python would import PyTorch from, worked out without running it. */
#pragma once

/*
 * The `torch` directory of the interpreter at the absolute `path`, whose links are kept, or
 * NULL. The caller frees it.
 */
char *wheel_of_python(const char *path);

/* The same for a command that names no interpreter: that of the active environment. */
char *wheel_of_environment(void);
