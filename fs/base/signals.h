/* For processes that serve a job, and must outlast whatever is sent to all of the job's processes.
 */
#pragma once

#include <signal.h>

/* Blocks every signal that can be, but those of a crash. `before` may be NULL. */
static inline void signals_block_all(sigset_t *before)
{
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGBUS);
    sigdelset(&set, SIGFPE);
    sigdelset(&set, SIGILL);
    pthread_sigmask(SIG_BLOCK, &set, before);
}
