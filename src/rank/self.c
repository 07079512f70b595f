#include "rank/self.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"

struct jr_self jr_self;

static void (*interrupt_hook)(void);
static struct jr_error last_interrupt;
static struct {
    enum jr_fault kind;
    int rank;
    struct jr_error error;
} last_fault;

/* The supervisor decides what a request means, so that all ranks act alike. */
static void on_user_signal(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    int saved_errno = errno;
    if (number == jr_self.stop_signal || jr_signal_asks_to_stop(number)) {
        jr_control_request_stop(jr_self.control, number);
        jr_self_tell_supervisor();
    }
    errno = saved_errno;
}

static void end_unless_python(pid_t child, void *context)
{
    (void)context;
    if (child != jr_self.python_child)
        jr_signal_tree(child, SIGTERM);
}

static void on_interrupt(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    if (jr_self.cell->closing)
        return;
    int saved_errno = errno;
    /* The agent leaves this to a rank that has a Python. */
    if (jr_self.cell->python != 0)
        jr_each_child(getpid(), end_unless_python, NULL);
    interrupt_hook();
    errno = saved_errno;
}

void jr_self_take_signals(void (*interrupt)(void))
{
    interrupt_hook = interrupt;
    for (int number = 1; number < SIGRTMIN; number++) {
        if (number == SIGUSR1 || number == SIGUSR2 || jr_signal_asks_to_stop(number)) {
            jr_signal_handle(number, on_user_signal, SA_RESTART);
        }
    }
    /* Without SA_RESTART, so that a blocked read gives way. */
    jr_signal_handle(JR_SIGNAL_INTERRUPT, on_interrupt, 0);
    jr_signals_unblock_all();
}

bool jr_self_must_leave(struct jr_error *reason)
{
    struct jr_control *control = jr_self.control;
    int failed = control->first_failed;
    if (failed != JR_NO_RANK) {
        jr_error_set(reason, "interrupted: rank %d failed", failed);
    } else if (control->has_failed) {
        jr_error_set(reason, "interrupted: the job has failed");
    } else if (control->interrupted && !jr_self.cell->closing) {
        jr_error_set(reason, "interrupted: the job is being stopped");
    } else if (jr_control_any_cut_short(control, jr_self.partners)) {
        jr_error_set(reason, "interrupted: another rank was cut short");
    } else {
        return false;
    }
    jr_self_note_interrupt(reason);
    return true;
}

void jr_self_note_interrupt(const struct jr_error *reason)
{
    jr_self.was_interrupted = true;
    last_interrupt = *reason;
}

/* Hooks get errors as text, and may catch one and raise another. So an error is known again by the
 * first line that it was raised with, whatever that says. */
static bool passes_on(const char *message, const struct jr_error *raised)
{
    return memmem(message, strlen(message), raised->text, strcspn(raised->text, "\n")) != NULL;
}

bool jr_self_note_fault(enum jr_fault fault, int rank, const struct jr_error *err)
{
    last_fault.kind = fault;
    last_fault.rank = rank;
    last_fault.error = *err;
    return false;
}

bool jr_self_is_interrupt(const char *message)
{
    return jr_self.was_interrupted && passes_on(message, &last_interrupt);
}

void jr_self_note_failed_call(void)
{
    if (jr_control_is_ending(jr_self.control))
        jr_self.was_let_down = true;
}

void jr_self_begin_closing(bool was_cut_short)
{
    jr_self.cell->closing = true;
    jr_self.was_let_down = false;
    jr_self.awaited_call.line = 0;
    if (was_cut_short) {
        jr_control_peer(jr_self.control, jr_self.rank)->was_cut_short = true;
        jr_control_wake_all(jr_self.control);
        jr_self_tell_supervisor();
    }
}

void jr_self_log_error(const char *text, int exit_code)
{
    struct jr_rank_texts *texts = jr_control_texts(jr_self.control, jr_self.rank);
    size_t used = strlen(texts->report);
    snprintf(texts->report + used, sizeof texts->report - used, "%s%s", used > 0 ? "\n" : "", text);
    if (used == 0) {
        jr_self.cell->failed_at = jr_clock();
        jr_self.cell->exit_code = exit_code;
    }
}

static void add_to_cause(const char *text, int exit_code)
{
    struct jr_rank_texts *texts = jr_control_texts(jr_self.control, jr_self.rank);
    char *end = texts->report + texts->cause_bytes;
    char rest[sizeof texts->report];
    snprintf(rest, sizeof rest, "%s", end + (*end == '\n'));
    *end = '\0';
    jr_self_log_error(text, exit_code);
    texts->cause_bytes = strlen(texts->report);
    if (rest[0] != '\0')
        jr_self_log_error(rest, exit_code);
}

void jr_self_note_closing_error(const char *text)
{
    struct jr_rank_texts *texts = jr_control_texts(jr_self.control, jr_self.rank);
    size_t used = strlen(texts->closing_errors);
    /* Each of the two hooks has half the room. */
    size_t length = jr_min(strcspn(text, "\n"), sizeof texts->closing_errors / 2 - 2);
    snprintf(texts->closing_errors + used, sizeof texts->closing_errors - used, "%.*s\n",
             (int)length, text);
}

void jr_self_report_failure(const char *text, int exit_code)
{
    if (jr_self.cell->fault == JR_NO_FAULT && passes_on(text, &last_fault.error)) {
        jr_self.cell->fault_rank = last_fault.rank;
        jr_self.cell->fault = last_fault.kind;
    }
    add_to_cause(text, exit_code);
    jr_control_blame(jr_self.control, jr_self.rank);
    jr_control_wake_all(jr_self.control);
    jr_self_tell_supervisor();
}

int jr_self_failure_status(void)
{
    return jr_self.timed_out ? 124 : 1;
}

void jr_self_tell_supervisor(void)
{
    kill(jr_self.supervisor, JR_SIGNAL_NEWS);
}
