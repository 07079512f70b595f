/* What the supervisor and the ranks of a node tell each other, through the arena. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/numbers.h"

#define JR_MAX_LOCAL_RANKS 1024
#define JR_NO_RANK (-1)

struct jr_rank_cell {
    /* A futex: whoever sets it from 1 to 0 wakes the rank. */
    _Alignas(JR_CACHE_LINE) _Atomic uint32_t asleep;
    /* Odd while the rank is in a long wait, which `waiting_in` then describes. */
    _Atomic uint32_t wait_number;
    /* How often it has found, in long waits, that it must go on waiting. */
    _Atomic uint32_t polls;
    _Atomic bool closing; /* in on_error or teardown, which are never interrupted */
    _Atomic bool ended;
    _Atomic int exit_code; /* of the failure that it reported */
    char waiting_in[176];
};

/* Apart from the cells, so that untouched ones cost no memory. */
struct jr_rank_report {
    char text[16 * 1024];
};

struct jr_board {
    int size;
    pid_t supervisor;
    _Atomic int first_failed;
    _Atomic int stop_signal;      /* the signal that asked the job to stop, or 0 */
    _Atomic bool polls_for_stop;  /* a rank has called should_stop */
    _Atomic bool interrupted;     /* ranks must leave their hooks now */
    _Atomic uint64_t comm_offset; /* the collectives' own area in the arena */
    _Alignas(JR_CACHE_LINE) _Atomic int sleepers;
    struct jr_rank_cell cells[];
};

struct jr_board *jr_board_create(int size, struct jr_error *err);

struct jr_rank_report *jr_board_report(struct jr_board *board, int rank);

/* Only the first call counts. */
void jr_board_blame(struct jr_board *board, int rank);
void jr_board_request_stop(struct jr_board *board, int signal);

void jr_board_wake(struct jr_board *board, int rank);
void jr_board_wake_all(struct jr_board *board);
