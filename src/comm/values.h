/* Collectives on Lua's numbers and strings, built on those for plain memory. */
#pragma once

#include "comm/comm.h"

struct jr_lua_number {
    jr_int is_integer;
    union {
        jr_int integer;
        double real;
    };
};

/* The result is an integer if every rank's number is, unless it is an average with a fraction. */
bool jr_comm_allreduce_number(struct jr_comm *comm, enum jr_combine_op op,
                              struct jr_lua_number *number, struct jr_error *err);

/* `out` is unset, and becomes the root's bytes. */
bool jr_comm_broadcast_bytes(struct jr_comm *comm, struct jr_tensor *out, const void *bytes,
                             size_t length, jr_int root, struct jr_error *err);

/* `out` is unset, and becomes [ranks, longest]: each rank's bytes, padded with zeros. */
bool jr_comm_allgather_bytes(struct jr_comm *comm, struct jr_tensor *out, const void *bytes,
                             size_t length, struct jr_error *err);

/* True on all ranks at the same call, once any knows of a request to stop. */
bool jr_comm_should_stop(struct jr_comm *comm, bool *stop, struct jr_error *err);
