#include "kdb/run/witness.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NAME "witness"

/* A signal that kdb has not asked about by then did not reach kdb. */
#define MEMORY (2 * SECOND)
#define ANSWER_MS 2000

/*
 * `pkill kdb` and `pkill -f 'kdb run'` miss the command, so they must miss the witness. Its command
 * line keeps the command's words, so that a pattern for those finds all three.
 */
static void take_name(char *const *command)
{
    prctl(PR_SET_NAME, NAME);
    for (char *letter = program_invocation_name; letter < command[0]; letter++) {
        size_t place = (size_t)(letter - program_invocation_name);
        *letter = (char)(place < strlen(NAME) ? NAME[place] : ' ');
    }
}

static _Noreturn void answer(int socket, const sigset_t *watched)
{
    struct {
        unsigned count;
        int64_t until;
    } seen[NSIG] = {0};
    /* It must not hold the job's pipes, or the supervisor's socket, open. */
    dup2(socket, STDIN_FILENO);
    io_close_from(STDIN_FILENO + 1);
    int signals = signalfd(-1, watched, SFD_NONBLOCK);
    struct pollfd ends[] = {{STDIN_FILENO, POLLIN, 0}, {signals, POLLIN, 0}};
    while (signals >= 0 && TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1)) > 0) {
        unsigned char asked = 0;
        if (ends[0].revents && (read(STDIN_FILENO, &asked, 1) != 1 || asked >= NSIG))
            break;
        int64_t now = clock_steady();
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;) {
            unsigned number = info.ssi_signo;
            seen[number].count = now < seen[number].until ? seen[number].count + 1 : 1;
            seen[number].until = now + MEMORY;
        }
        bool saw = seen[asked].count > 0 && now < seen[asked].until;
        seen[asked].count -= saw;
        if (asked)
            send(STDIN_FILENO, &saw, sizeof saw, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

void witness_start(struct witness *witness, const sigset_t *watched, char *const *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        take_name(command);
        answer(theirs, watched);
    }
    if (pid > 0)
        *witness = (struct witness){pid, steal_fd(&ours)};
}

bool witness_saw(struct witness *witness, int number)
{
    bool saw = false;
    if (witness->pid &&
        (send(witness->socket, &(unsigned char){(unsigned char)number}, 1, MSG_NOSIGNAL) != 1 ||
         TEMP_FAILURE_RETRY(poll(&(struct pollfd){witness->socket, POLLIN, 0}, 1, ANSWER_MS)) !=
             1 ||
         read(witness->socket, &saw, sizeof saw) != sizeof saw))
        witness_stop(witness, false);
    return saw;
}

void witness_stop(struct witness *witness, bool reaped)
{
    if (!witness->pid)
        return;
    close(witness->socket);
    if (!reaped && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
    witness->pid = 0;
}
