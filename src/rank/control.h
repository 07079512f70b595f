/* What the supervisors and the ranks that share an arena tell each other. Those ranks are a
 * domain: as a rule, all of one node's. A rank is always named by its number in the job. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"
#include "base/numbers.h"
#include "memory/arena.h"
#include "rank/call.h"

#define JR_MAX_LOCAL_RANKS 1024
#define JR_MAX_RANKS (1 << 16)
#define JR_NO_RANK (-1)
#define JR_MOST_AWAITED 8
#define JR_KEY_BYTES 32

/* Errors of collectives that say something about who is to blame. */
enum jr_fault {
    JR_NO_FAULT,
    JR_FAULT_MISMATCH,
    JR_FAULT_DEADLOCK,
    JR_FAULT_PEER_EXITED,
    JR_FAULTS
};

/* Any rank of the job. */
struct jr_peer {
    int domain;
    int cell; /* on its domain's control block */
    _Atomic bool ended;
    _Atomic bool was_cut_short; /* an error or an interrupt ended its setup or run hook */
    uint16_t port;
    char address[64];
    _Atomic uint64_t awaited_nanoseconds; /* by this domain's ranks */
};

struct jr_ranks {
    const int *numbers;
    int count;
};

/* A rank of this domain. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct jr_rank_cell {
    /* A futex: whoever sets it from 1 to 0 wakes the rank. */
    _Alignas(JR_CACHE_LINE) _Atomic uint32_t asleep;
    int rank;
    _Atomic bool closing;  /* in on_error or teardown, which are never interrupted */
    _Atomic int exit_code; /* of the failure that it reported */
    double failed_at;
    enum jr_fault fault; /* behind that failure */
    int fault_rank;

    _Atomic int python;              /* the pid of its Python, while that takes signals; or 0 */
    int python_stack_fd;             /* the rank's descriptor of the file for that Python's stack */
    _Atomic bool lets_python_unwind; /* it has heard an interrupt, and waits for Python's call */
    bool failed_with_python;         /* its failure is Python's exit or death, */
    int python_signal;               /* by this signal, if not 0 */

    /* A fork of the preloading Python, which is the supervisor's child. It stands in for the rank's
     * Python, and then the supervisor puts its end here; or for the rank's own process. */
    _Atomic int fork_pid;
    bool fork_is_rank;
    _Atomic bool fork_has_ended;
    int fork_wait_status;
    long fork_peak_kib;

    /* Odd while the rank is in a long wait on this domain. */
    _Atomic uint32_t wait_number;
    /* How often it has found, in long waits, that it must go on waiting. */
    _Atomic uint32_t polls;
    /* Its long wait, which stays on record if it fails; 0 for none. */
    _Atomic double waiting_since;
    int awaited_count;
    int awaited[JR_MOST_AWAITED];
    char waiting_in[128];
    _Atomic int core; /* on which it last waited, plus 1 */

    /* Used at every collective, so on lines that peers leave alone. */
    _Alignas(JR_CACHE_LINE) struct jr_call last_call;
    uint64_t calls;
    int64_t step;
    struct jr_place mismatch_at; /* its call in the last mismatch, if it went ahead from there */
    /* The communicator whose members' memory it is working on, or 0. */
    _Atomic uint64_t borrows_in;
};

/* Apart from the cells, so that untouched ones cost no memory. */
struct jr_rank_texts {
    char report[12 * 1024]; /* for the log */
    size_t cause_bytes;     /* its first part, which tells why the rank failed */
    char stack[4 * 1024];
    char closing_errors[2 * 1024]; /* a line for each of on_error and teardown that failed */
};

struct jr_control {
    int size, world_size, domain;
    unsigned char key[JR_KEY_BYTES]; /* opens this attempt's connections between ranks */
    _Atomic int first_failed;
    _Atomic int stop_signal;      /* the signal that asked the job to stop, or 0 */
    _Atomic bool polls_for_stop;  /* a rank has called should_stop */
    _Atomic bool interrupted;     /* ranks must leave their hooks now */
    _Atomic bool has_failed;      /* so not even a closing rank waits for another */
    _Atomic bool is_at_prompt;    /* a person is, so no wait is too long */
    _Atomic bool is_paused;       /* some node is suspended, or waits for its disk: likewise */
    _Atomic int ended_count;      /* of the job's ranks */
    _Atomic uint32_t overdue;     /* waits that have lasted suspiciously long */
    _Atomic uint64_t comm_offset; /* the collectives' own area in the arena */
    _Alignas(JR_CACHE_LINE) _Atomic int sleepers;
    struct jr_rank_cell cells[];
};

/* The first thing in a new arena. The caller fills in the peers and each cell's rank. */
struct jr_control *jr_control_create(struct jr_arena *arena, int size, int world_size,
                                     struct jr_error *err);

/* In an arena that another supervisor made. */
struct jr_control *jr_control_find(struct jr_arena *arena, struct jr_error *err);

static inline struct jr_peer *jr_control_peer(struct jr_control *control, int rank)
{
    return (struct jr_peer *)&control->cells[control->size] + rank;
}

/* For a rank of this domain. */
static inline struct jr_rank_cell *jr_control_cell(struct jr_control *control, int rank)
{
    return &control->cells[jr_control_peer(control, rank)->cell];
}

struct jr_rank_texts *jr_control_texts(struct jr_control *control, int rank);

bool jr_control_any_cut_short(struct jr_control *control, struct jr_ranks ranks);

/* No rank has failed or was cut short, so all can take leave together. */
bool jr_control_is_orderly(struct jr_control *control);

/* By a failure or a stop. */
static inline bool jr_control_is_ending(const struct jr_control *control)
{
    return control->interrupted || control->first_failed != JR_NO_RANK;
}

static inline bool jr_control_stops_clocks(const struct jr_control *control)
{
    return control->is_at_prompt || control->is_paused;
}

/* The rank takes no further part. Waiters see that once they are woken. */
void jr_control_mark_ended(struct jr_control *control, int rank);

/* Only the first call counts. */
void jr_control_blame(struct jr_control *control, int rank);
void jr_control_request_stop(struct jr_control *control, int signal);

void jr_control_wake(struct jr_control *control, int rank);
void jr_control_wake_all(struct jr_control *control);
