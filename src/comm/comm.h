/* Communicators and their collectives: the checks, and all that is the same on every back end. */
#pragma once

#include "comm/backend.h"
#include "tensor/tensor.h"

#define JR_BROKEN_COMM "this communicator can't be used after a call on it was abandoned"

/* Collective: returns when every rank has called it. A transport, if one is needed, is started. */
struct jr_comm *jr_comm_join_world(struct jr_error *err);

/* For a rank that ends well: completes its GPU work, and takes leave of NCCL and MPI. If MPI
 * takes longer than `grace`, the process exits with 0. */
bool jr_comm_leave_world(struct jr_comm *world, double grace, struct jr_error *err);

/* For a rank of a job that is being ended: stays until its peers have what it sent, and takes
 * leave of MPI only if all of them can. */
void jr_comm_leave_early(const struct jr_comm *world);

/* For back ends: one with no members or back end yet, and a call on one that has them. */
struct jr_comm *jr_comm_create(int size, struct jr_error *err);
bool jr_comm_dispatch(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                      struct jr_span in, struct jr_error *err);

bool jr_comm_dispatch_pair(struct jr_comm *comm, const struct jr_side *send,
                           const struct jr_side *recv, struct jr_error *err);

/* For reports, where a call has two sides: this is the one that it waits for now. */
void jr_comm_note_wait(const struct jr_comm *comm, const struct jr_call *call);

/* Empty for NULL. */
struct jr_span jr_span_of(const struct jr_tensor *tensor);

/* A collective in jr_self.round, which it doesn't choose. */
bool jr_comm_run_in_round(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                          struct jr_span in, struct jr_error *err);

/* Collective. Members are ordered by key and then by rank; a negative color joins nothing, and
 * leaves `child` NULL. */
bool jr_comm_split(struct jr_comm *comm, jr_int color, jr_int key, struct jr_comm **child,
                   struct jr_error *err);

void jr_comm_release(struct jr_comm *comm);

struct jr_request {
    enum jr_collective collective;
    enum jr_combine_op op;
    jr_int root; /* or the peer */
    /* One tensor twice for a call in place. NULL for a barrier, and allowed for the side of a
     * gather or scatter that only the root needs. */
    const struct jr_tensor *out, *in;
};

bool jr_comm_run(struct jr_comm *comm, const struct jr_request *request, struct jr_error *err);

/* Compares the calls from which this rank has gone ahead: if it `waits`, once all have made them;
 * otherwise those that all have made so far, and then no more. */
bool jr_comm_catch_up(bool waits, struct jr_error *err);

/* Receives `out` and sends `in` at once. Either may be NULL. */
bool jr_comm_sendrecv(struct jr_comm *comm, const struct jr_tensor *out, jr_int source,
                      const struct jr_tensor *in, jr_int destination, struct jr_error *err);

/* Runs a call on host memory, without checks. */
bool jr_comm_run_raw(struct jr_comm *comm, const struct jr_call *call, void *out, const void *in,
                     struct jr_error *err);

bool jr_comm_check_rank(const struct jr_comm *comm, jr_int rank, const char *role,
                        struct jr_error *err);
