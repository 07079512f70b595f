/* This process as a rank: who it is, and how it learns of stops and tells of failures. */
#pragma once

#include <sys/types.h>

#include "rank/control.h"

struct jr_self {
    struct jr_control *control; /* NULL outside a rank */
    struct jr_rank_cell *cell;
    int rank;
    pid_t supervisor;
    int lifeline;       /* its owner is killed when the supervisor dies */
    pid_t python_child; /* its Python, or a script that runs it; 0 for none */
    double timeout;     /* seconds that a collective may wait */
    int stop_signal;    /* launch.stop_signal */
    /* Optional. Appends the place of the current call, as in "job.lua:9: ". */
    void (*locate)(struct jr_error *text);
    bool has_own_core;
    bool timed_out;       /* a wait ran past `timeout` */
    bool was_interrupted; /* a hook was cut short for a cause that lies elsewhere */
    bool was_let_down;    /* in this hook, a call on other ranks failed while the job was ending */
    bool has_given_up_wait; /* its last long wait failed while the job was ending */

    /* A call from which it went ahead, while it waits for the others to make it, or has given up.
     */
    struct jr_place awaited_call;
    enum jr_round round;      /* of the current call */
    struct jr_ranks partners; /* the current call gives up if one of these is cut short */
};

extern struct jr_self jr_self;

/* `interrupt` runs in a signal handler when the rank must leave its hook. */
void jr_self_take_signals(void (*interrupt)(void));

/* True, with the reason, once another rank has failed or the job is being ended. A stop doesn't
 * concern a rank that is closing. */
bool jr_self_must_leave(struct jr_error *reason);

/* The rank's hook is being cut short, and this is what it is told. */
void jr_self_note_interrupt(const struct jr_error *reason);

/* Whether a message passes on what the rank was last told so. */
bool jr_self_is_interrupt(const char *message);

/* If the rank fails with this error, its supervisor learns of the fault. Returns false. */
bool jr_self_note_fault(enum jr_fault fault, int rank, const struct jr_error *err);

void jr_self_note_failed_call(void);

/* From now on the rank is in on_error or teardown. */
void jr_self_begin_closing(bool was_cut_short);

/* For an error that is no cause of the job's end. */
void jr_self_log_error(const char *text, int exit_code);

/* Adds the text's first line to what the job's report says, whoever is blamed. */
void jr_self_note_closing_error(const char *text);

/* Adds to this rank's report, and takes the blame unless another rank failed earlier. */
void jr_self_report_failure(const char *text, int exit_code);

/* 124 after a time-out, and otherwise 1. */
int jr_self_failure_status(void);

/* That the control block has changed. */
void jr_self_tell_supervisor(void);
