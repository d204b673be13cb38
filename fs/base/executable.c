#include "base/executable.h"

#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

static bool can_run(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    errno = EACCES;
    return S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *executable_find_in(const char *directories, const char *name)
{
    int failure = ENOENT;
    for (struct span rest = span_of(directories); rest.data && *name;) {
        struct span directory = span_split(&rest, ':');
        AUTO_FREE char *path = text_format("%.*s%s%s", (int)directory.size, directory.data,
                                           directory.size ? "/" : "", name);
        if (!path || can_run(path))
            return path ? path_absolute(path) : NULL;
        if (errno == EACCES && access(path, F_OK) == 0)
            failure = EACCES;
    }
    errno = failure;
    return NULL;
}

char *executable_find(const char *name)
{
    if (strchr(name, '/'))
        return can_run(name) ? path_absolute(name) : NULL;
    const char *directories = getenv("PATH");
    return executable_find_in(directories ? directories : "/bin:/usr/bin", name);
}

char *executable_own_directory(void)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *called = self ? NULL : executable_find(program_invocation_name);
    if (called)
        self = realpath(called, NULL);
    return self ? path_directory(self) : NULL;
}

/* `copy` keeps `fd` out of the way of the child's other descriptors. Returns an errno. */
static int pass_on(posix_spawn_file_actions_t *actions, int fd, int number, int *copy)
{
    if (fd < 0)
        return posix_spawn_file_actions_addopen(actions, number, "/dev/null", O_RDWR, 0);
    *copy = fcntl(fd, F_DUPFD_CLOEXEC, EXECUTABLE_DESCRIPTORS);
    return *copy < 0 ? errno : posix_spawn_file_actions_adddup2(actions, *copy, number);
}

pid_t executable_start(const char *const *words, const char *const *environment,
                       const int descriptors[static EXECUTABLE_DESCRIPTORS])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int copies[EXECUTABLE_DESCRIPTORS], failure = 0;
    for (int i = 0; i < EXECUTABLE_DESCRIPTORS; i++) {
        copies[i] = -1;
        failure = failure ? failure : pass_on(&actions, descriptors[i], i, &copies[i]);
    }
    pid_t child = -1;
    if (!failure)
        failure = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words,
                              environment ? (char *const *)environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < EXECUTABLE_DESCRIPTORS; i++)
        cleanup_close(&copies[i]);
    errno = failure;
    return failure ? -1 : child;
}

bool executable_wait(pid_t child)
{
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}
