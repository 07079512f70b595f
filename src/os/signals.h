/* The signals that jobrun's processes use among themselves, and those they take from users. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Front to supervisor: a user's signal, carried as the value. It can't be sent as itself, since
 * system() ignores SIGINT while a hook runs a program. */
#define JR_SIGNAL_RELAY (SIGRTMIN + 0)
/* Kernel to supervisor: the front process is dead. */
#define JR_SIGNAL_ORPHANED (SIGRTMIN + 1)
/* Rank to supervisor: the control block has changed. */
#define JR_SIGNAL_NEWS (SIGRTMIN + 2)
/* Supervisor to Lua rank: leave the current hook now. */
#define JR_SIGNAL_INTERRUPT (SIGRTMIN + 3)
/* Supervisor to Lua rank: put your stack in the control block. */
#define JR_SIGNAL_STACK (SIGRTMIN + 4)

/* That value also names who sent the signal to the front process. A pid has at most 22 bits. */
static inline int jr_relay_value(int number, pid_t sender)
{
    return sender << 8 | number;
}

static inline int jr_relayed_number(int value)
{
    return value & 0xff;
}

static inline pid_t jr_relayed_sender(int value)
{
    return value >> 8;
}

/* INT, TERM, QUIT and HUP; under nohup, not HUP. */
bool jr_signal_asks_to_stop(int number);

/* Those, USR1, USR2, and job control's TSTP and CONT. */
void jr_signals_from_users(sigset_t *set);

/* The users' signals, CHLD, WINCH, and the three above that a supervisor receives. */
void jr_signals_of_supervisor(sigset_t *set);

void jr_signal_handle(int number, void (*handler)(int, siginfo_t *, void *), int flags);

/* Default actions for all that a supervisor handles or ignores. The mask stays as it is. */
void jr_signals_restore_defaults(void);

/* Before a fork: the last two above would kill a rank that has no handlers yet. */
void jr_signals_defer_for_ranks(void);

void jr_signals_unblock_all(void);

/* Around a library's start: the threads that it makes then never take this process's signals. */
sigset_t jr_signals_hold(void);
void jr_signals_release(const sigset_t *before);

/* "TERM" for SIGTERM; NULL for a signal without a name. */
const char *jr_signal_name(int number);
