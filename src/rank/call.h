/* The description of one collective call, on which all ranks must agree. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "tensor/combine_op.h"
#include "tensor/dtype.h"

enum jr_collective {
    JR_BARRIER,
    JR_ALLREDUCE,
    JR_BROADCAST,
    JR_REDUCE,
    JR_ALLGATHER,
    JR_REDUCE_SCATTER,
    JR_ALLTOALL,
    JR_GATHER,
    JR_SCATTER,
    JR_SEND,
    JR_RECV,
    JR_COLLECTIVES
};

/* What the user called, where that is built on another collective. */
enum jr_purpose {
    JR_FOR_TENSOR,
    JR_FOR_NUMBER,
    JR_FOR_BROADCAST_VALUE,
    JR_FOR_ALLGATHER_VALUE,
    JR_FOR_SPLIT,
    JR_FOR_SHOULD_STOP,
    /* On GPU tensors: NCCL moves the data, and the back end only compares the calls. */
    JR_FOR_DEVICE
};

/* See comm/rounds.h. */
enum jr_round { JR_FIRST_ROUND, JR_SECOND_ROUND, JR_ROUNDS };

/* Has no padding, and unused fields are 0, so two calls compare as bytes. */
struct jr_call {
    uint8_t collective, purpose, dtype, op;
    int32_t root;   /* or the peer */
    uint64_t count; /* elements in one rank's piece */
};

/* A line of the user's code. */
struct jr_place {
    int line; /* 0 for none */
    char file[60];
};

struct jr_collective_kind {
    const char *name;
    bool has_op, has_root;
    /* Whether that side holds a piece for each rank. */
    bool in_has_all, out_has_all;
};

extern const struct jr_collective_kind jr_collectives[JR_COLLECTIVES];

/* By jr_combine_op, ending in NULL. */
extern const char *const jr_combine_names[];

/* Of one rank's piece. */
static inline size_t jr_call_host_bytes(const struct jr_call *call)
{
    return call->purpose == JR_FOR_DEVICE ? 0 : call->count * jr_dtype_size(call->dtype);
}

/* For one that came from elsewhere: whether it can be described. */
bool jr_call_is_sound(const struct jr_call *call);

/* As in "allreduce(4 x float32, sum)". */
void jr_call_describe(const struct jr_call *call, char *text, size_t size);

/* Fails with each different call and the ranks that made it. */
bool jr_calls_disagree(const struct jr_call *calls, const int *ranks, int count,
                       struct jr_error *err);
