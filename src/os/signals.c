#include "os/signals.h"

#include "base/numbers.h"

static bool hangup_is_ignored(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

bool jr_signal_asks_to_stop(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGQUIT ||
           (number == SIGHUP && !hangup_is_ignored());
}

void jr_signals_from_users(sigset_t *set)
{
    static const int always[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT};
    sigemptyset(set);
    for (size_t i = 0; i < JR_LENGTH(always); i++)
        sigaddset(set, always[i]);
    if (!hangup_is_ignored())
        sigaddset(set, SIGHUP);
}

void jr_signals_of_supervisor(sigset_t *set)
{
    jr_signals_from_users(set);
    sigaddset(set, SIGCHLD);
    sigaddset(set, SIGWINCH);
    sigaddset(set, JR_SIGNAL_RELAY);
    sigaddset(set, JR_SIGNAL_ORPHANED);
    sigaddset(set, JR_SIGNAL_NEWS);
}

void jr_signal_handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void jr_signals_restore_defaults(void)
{
    sigset_t handled;
    jr_signals_of_supervisor(&handled);
    sigaddset(&handled, SIGPIPE);
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&handled, number) == 1)
            signal(number, SIG_DFL);
    }
}

void jr_signals_defer_for_ranks(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, JR_SIGNAL_INTERRUPT);
    sigaddset(&signals, JR_SIGNAL_STACK);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

void jr_signals_unblock_all(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

sigset_t jr_signals_hold(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    return before;
}

void jr_signals_release(const sigset_t *before)
{
    sigprocmask(SIG_SETMASK, before, NULL);
}

const char *jr_signal_name(int number)
{
    static const char *const names[] = {
        [SIGHUP] = "HUP",   [SIGINT] = "INT",   [SIGQUIT] = "QUIT", [SIGILL] = "ILL",
        [SIGTRAP] = "TRAP", [SIGABRT] = "ABRT", [SIGBUS] = "BUS",   [SIGFPE] = "FPE",
        [SIGKILL] = "KILL", [SIGUSR1] = "USR1", [SIGSEGV] = "SEGV", [SIGUSR2] = "USR2",
        [SIGPIPE] = "PIPE", [SIGALRM] = "ALRM", [SIGTERM] = "TERM", [SIGXCPU] = "XCPU",
        [SIGXFSZ] = "XFSZ", [SIGSYS] = "SYS",   [SIGCONT] = "CONT", [SIGSTOP] = "STOP",
        [SIGTSTP] = "TSTP",
    };
    return number > 0 && (size_t)number < JR_LENGTH(names) ? names[number] : NULL;
}
