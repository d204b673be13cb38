/* Finding and running other programs. The caller frees each path. Callable from any thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Where the system keeps its own programs, for when there is no PATH or it is not to be trusted. */
#define SYSTEM_PATH "/run/wrappers/bin:/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"

/* As execvp finds it: absolute, with its links kept. NULL, with errno set, if it cannot be run. */
char *executable_find(const char *name);

/* The same, in a list of directories with colons between them. */
char *executable_find_in(const char *directories, const char *name);

/* Where the file of this program is, with links resolved, or NULL. */
char *executable_own_directory(void);

#define EXECUTABLE_DESCRIPTORS 4

/*
 * Starts the program at the path `words[0]`, with `environment` or for NULL with ours.
 * `descriptors` become its 0 to 3, and -1 gives it /dev/null. Returns -1 and sets errno on failure.
 */
pid_t executable_start(const char *const *words, const char *const *environment,
                       const int descriptors[static EXECUTABLE_DESCRIPTORS]);

/* Whether it exited with 0. */
bool executable_wait(pid_t child);
