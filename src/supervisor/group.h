/* Runs one attempt of a node's ranks, from the forks until the last descendant is gone. */
#pragma once

#include "rank/board.h"

struct jr_group_plan {
    int size;
    const char *log_dir;  /* where rank<N>.log goes; NULL for neither logs nor labels */
    bool show_every_rank; /* each rank's stdout, labelled; otherwise rank 0's, bare */
    bool runs_programs;   /* the ranks exec, so they get signals instead of the board's requests */
    int stdin_rank;
    int stop_signal;
    double grace;
    double stall_timeout; /* 0 for none */

    /* Runs in each rank with signals blocked, and doesn't return. */
    void (*enter)(int rank, void *context);
    void *context;
};

struct jr_rank_outcome {
    pid_t pid;
    int wait_status;
    long peak_kib;
    bool was_killed; /* by the supervisor */
    int log_error;   /* errno, if its log is incomplete */
    /* Where it reported a failure; else 0 and NULL. The caller frees the text. */
    int reported_code;
    char *report;
};

struct jr_group_outcome {
    int first_failed;
    int stop_signal; /* SIGKILL if the front process died */
    bool stalled;
    bool grace_ran_out;
    bool left_processes;
    struct jr_rank_outcome *ranks; /* the caller's, zeroed, one for each rank */
};

/* Fails only when the ranks can't be started. Signals must be deferred. */
bool jr_group_run(const struct jr_group_plan *plan, struct jr_group_outcome *outcome,
                  struct jr_error *err);
