#include "supervisor/guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"

/* Long enough for a scheduler that suspends the whole job to reach this process too. */
#define STOPPED_SECONDS 2

/* A supervisor that takes longer over one event is blocked. */
#define BLOCKED_SECONDS 3

/* From the supervisor to the front process. */
struct shared {
    _Atomic double busy_since; /* 0 while it waits for events */
    char notes[JR_NOTES][PATH_MAX];
};

static struct shared *shared;
static struct jr_buffer inherited_children;

static void remember_inherited(pid_t child, void *context)
{
    jr_buffer_append(context, &child, sizeof child);
}

/* A shell leaves children to the program that it execs, as in `jobrun ... > >(tee log)`. Nothing of
 * the job's is in our session, because the supervisor starts its own. */
static bool is_the_jobs(pid_t child, void *unused)
{
    (void)unused;
    const pid_t *inherited = (const pid_t *)inherited_children.data;
    for (size_t i = 0; i < inherited_children.length / sizeof child; i++) {
        if (inherited[i] == child)
            return false;
    }
    return getsid(child) != getsid(0);
}

static void relay(pid_t supervisor, const siginfo_t *info)
{
    int value = jr_relay_value(info->si_signo, info->si_code == SI_USER ? info->si_pid : 0);
    sigqueue(supervisor, JR_SIGNAL_RELAY, (union sigval){.sival_int = value});
}

static bool is_blocked(void)
{
    double since = shared->busy_since;
    return since != 0 && jr_clock() - since > BLOCKED_SECONDS;
}

static void relay_until_exit(struct jr_guard_result *result, const sigset_t *signals)
{
    pid_t supervisor = result->supervisor;
    bool is_stopped = false, was_asked_to_stop = false, has_warned = false;
    for (;;) {
        bool must_look = is_stopped || (was_asked_to_stop && !has_warned);
        siginfo_t info;
        int number =
            sigtimedwait(signals, &info, must_look ? &(struct timespec){STOPPED_SECONDS, 0} : NULL);
        if (number == SIGCHLD &&
            waitpid(supervisor, &result->wait_status, WNOHANG | WUNTRACED) == supervisor) {
            if (!WIFSTOPPED(result->wait_status))
                return;
            is_stopped = true;
        } else if (is_stopped) {
            /* A stopped supervisor would hang the job, with nobody to say so. */
            kill(supervisor, SIGCONT);
            is_stopped = false;
        }
        bool asks_to_stop = number > 0 && jr_signal_asks_to_stop(number);
        if (asks_to_stop && was_asked_to_stop && is_blocked()) {
            result->was_abandoned = true;
            result->wait_status = W_EXITCODE(128 + number, 0);
            return;
        }
        if (was_asked_to_stop && !has_warned && is_blocked()) {
            fputs("jobrun: the supervisor is blocked, as by a stalled disk; the stop waits for it, "
                  "and a second Ctrl-C or TERM doesn't\n",
                  stderr);
            has_warned = true;
        }
        was_asked_to_stop |= asks_to_stop;
        if (number > 0 && number != SIGCHLD)
            relay(supervisor, &info);
        if (number == SIGTSTP)
            raise(SIGSTOP);
    }
}

static int stop_signal_in(const siginfo_t *info)
{
    if (info->si_signo == JR_SIGNAL_ORPHANED)
        return SIGKILL;
    int number = info->si_signo == JR_SIGNAL_RELAY ? jr_relayed_number(info->si_value.sival_int)
                                                   : info->si_signo;
    return jr_signal_asks_to_stop(number) ? number : 0;
}

static void remove_temp_files(void)
{
    unlink(shared->notes[JR_NOTE_DRAFT]);
    unlink(shared->notes[JR_NOTE_SYNC_FILE]);
}

static void end_at_once(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    int stop_signal = stop_signal_in(info);
    if (stop_signal != 0) {
        jr_end_descendants(NULL);
        remove_temp_files();
        _exit(128 + stop_signal);
    }
}

static void become_supervisor(pid_t front)
{
    /* Without a controlling terminal, ranks may read and write one from any process group. */
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, JR_SIGNAL_ORPHANED);
    /* `killall -9 jobrun` then leaves us to clean up. */
    prctl(PR_SET_NAME, "jobrun:node");
    if (getppid() != front)
        _exit(128 + SIGKILL);
    sigset_t signals;
    jr_signals_of_supervisor(&signals);
    for (int number = 1; number < NSIG; number++) {
        if (number != SIGCHLD && number != SIGWINCH && sigismember(&signals, number) == 1)
            jr_signal_handle(number, end_at_once, SA_RESTART);
    }
    jr_signals_unblock_all();
}

bool jr_guard_split(struct jr_guard_result *result, struct jr_error *err)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return jr_fail(err, "cannot start the supervisor: %s", strerror(errno));
    pid_t front = getpid();
    signal(SIGCHLD, SIG_DFL);
    siginfo_t ignored;
    if (waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0) {
        jr_each_child(front, remember_inherited, &inherited_children);
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    jr_guard_defer_signals();
    fflush(NULL);

    pid_t supervisor = fork();
    if (supervisor < 0) {
        return jr_fail(err, "cannot start the supervisor: %s; check `ulimit -u`", strerror(errno));
    }
    result->supervisor = supervisor;
    result->in_supervisor = supervisor == 0;
    if (result->in_supervisor) {
        become_supervisor(front);
        return true;
    }
    sigset_t signals;
    jr_signals_from_users(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGWINCH);
    result->was_abandoned = false;
    relay_until_exit(result, &signals);
    jr_end_descendants(is_the_jobs);
    remove_temp_files();
    for (int topic = 0; topic < JR_NOTES; topic++)
        snprintf(result->notes[topic], PATH_MAX, "%s", shared->notes[topic]);
    return true;
}

void jr_guard_note(enum jr_note topic, const char *text)
{
    /* The first byte goes last, so that a kill never leaves part of a path to be removed. */
    shared->notes[topic][0] = '\0';
    atomic_signal_fence(memory_order_seq_cst);
    snprintf(shared->notes[topic] + 1, PATH_MAX - 1, "%s", *text != '\0' ? text + 1 : "");
    atomic_signal_fence(memory_order_seq_cst);
    shared->notes[topic][0] = *text;
}

void jr_guard_note_idle(bool is_idle)
{
    if (shared != NULL)
        shared->busy_since = is_idle ? 0 : jr_clock();
}

void jr_guard_defer_signals(void)
{
    sigset_t signals;
    jr_signals_of_supervisor(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

int jr_guard_pending_stop(void)
{
    sigset_t signals;
    jr_signals_of_supervisor(&signals);
    for (siginfo_t info; sigtimedwait(&signals, &info, &(struct timespec){0}) > 0;) {
        if (stop_signal_in(&info) != 0)
            return stop_signal_in(&info);
    }
    return 0;
}
