#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *context), void *context,
                  struct error *err)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = result;
    if (result != 0)
        return fail_errno(err, "cannot start a thread");
    pthread_setname_np(*thread, name);
    return true;
}

unsigned thread_count_cores(void)
{
    cpu_set_t cores;
    long count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                 : sysconf(_SC_NPROCESSORS_ONLN);
    return count > 1 ? (unsigned)count : 1;
}
