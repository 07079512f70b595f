/* Messages between ranks of different domains, over TCP or MPI. Each carries the call that it
 * belongs to, so ranks that disagree find out before any data is used. */
#pragma once

#include "rank/call.h"

/* A transport moves a message's data in pieces of at most this. */
#define JR_WINDOW_BYTES ((size_t)512 * 1024)

/* Sends and receives keep their order within a lane. Each round has one for collectives. */
enum { JR_PAIR_LANE = JR_ROUNDS, JR_ANSWER_LANE, JR_LANES };

/* The GPU collectives of a communicator so far. Between domains they are compared only in passing.
 */
struct jr_history {
    uint64_t count, digest;
    struct jr_call last;
};

/* Has no padding. */
struct jr_envelope {
    uint64_t communicator;
    struct jr_call call;
    struct jr_history history;
};

struct jr_transfer {
    int peer; /* its rank in the job */
    bool is_send;
    char *data;
    size_t bytes;
    bool reduces; /* what is received is combined with `data`; one in an exchange may */
    int lane;
    struct jr_envelope own; /* what is received must come in the same */

    /* The exchange's own. */
    struct jr_envelope envelope; /* as it travels */
    size_t done;                 /* bytes of the envelope and then the data */
    bool is_dropped;

    /* The transport's own. */
    bool is_committed; /* it can't be abandoned now, and must advance until it can */
    int stage;
    void *request, *copy;
};

/* Where the next bytes come from or go to. */
struct jr_piece {
    char *start;
    size_t length;
};

struct jr_transport {
    /* Without blocking. Returns the bytes moved; or -1, if the peer is lost. `pieces` are what is
     * left of the envelope and of the current window. */
    long (*advance)(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                    struct jr_error *err);
    void (*sleep)(const struct jr_transfer *transfers, int count, double seconds);
    /* Optional, for a transfer that will never advance again. */
    void (*abandon)(struct jr_transfer *transfer);
    /* Optional. Takes over the lane's abandoned transfer, if that was a recv that got nothing. */
    bool (*take_over)(struct jr_transfer *transfer);
};

extern const struct jr_transport *jr_transport;

static inline bool jr_transfer_is_done(const struct jr_transfer *transfer)
{
    return transfer->done == sizeof transfer->envelope + transfer->bytes;
}

/* Other work, which must not wait for an exchange to end. It never waits itself. */
struct jr_sideline {
    bool (*advance)(void *context, struct jr_error *err);
    void *context;
};

/* Runs the transfers together; at most one goes each way with a peer. Once it has returned, nothing
 * touches the transfers or their data. */
bool jr_exchange_beside(struct jr_transfer *transfers, int count,
                        const struct jr_sideline *sideline, struct jr_error *err);

/* The same for a collective's, which all have this envelope and the round's lane. */
bool jr_exchange(const struct jr_envelope *envelope, struct jr_transfer *transfers, int count,
                 struct jr_error *err);

/* Each sets jr_transport. `fd` listens at the port that is in the control block. */
void jr_tcp_start(int fd);
bool jr_mpi_start(const char *module, struct jr_error *err);

/* Collective over the job. Without MPI, or with a module that lacks collectives, nothing is made.
 */
bool jr_mpi_join_leaders(bool is_leader, bool *is_made, struct jr_error *err);

/* Among those leaders, as the module's `advance`. */
struct jr_mpi_collective;
bool jr_mpi_advance_collective(void **request, const struct jr_mpi_collective *call,
                               struct jr_error *err);
void jr_mpi_abandon_collective(void *request);

/* For a rank that ends well. Where MPI_Finalize would deadlock, it only lingers. */
void jr_mpi_finish(void);
bool jr_mpi_finalize_deadlocks(void);

/* As that, but the process exits with 0 if it takes so long after the last rank has ended. */
void jr_mpi_finish_within(double seconds);

/* MPI moves what was sent only while it is asked. This asks until every rank has ended, or the job
 * has failed. */
void jr_mpi_linger(void);
