#include "comm/values.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "rank/self.h"
#include "tensor/arithmetic.h"

static double real_of(const struct jr_lua_number *number)
{
    return number->is_integer ? (double)number->integer : number->real;
}

static struct jr_lua_number combine_numbers(const struct jr_lua_number *all, int count,
                                            enum jr_combine_op how)
{
    enum jr_binary_op op = jr_combine_step(how);
    bool is_integer = all[0].is_integer;
    jr_int integer = all[0].integer;
    double real = real_of(&all[0]);
    __extension__ __int128 exact_sum = integer;
    for (int rank = 1; rank < count; rank++) {
        is_integer &= all[rank].is_integer != 0;
        integer = jr_apply_integer(op, integer, all[rank].integer);
        exact_sum += all[rank].integer;
        real = jr_apply_double(op, real, real_of(&all[rank]));
    }
    if (how == JR_AVG) {
        is_integer = is_integer && exact_sum % count == 0;
        integer = (jr_int)(exact_sum / count);
        real /= count;
    }
    return is_integer ? (struct jr_lua_number){true, .integer = integer}
                      : (struct jr_lua_number){false, .real = real};
}

bool jr_comm_allreduce_number(struct jr_comm *comm, enum jr_combine_op op,
                              struct jr_lua_number *number, struct jr_error *err)
{
    static struct jr_buffer gathered;
    if (!jr_buffer_reserve(&gathered, (size_t)comm->size * sizeof *number))
        return jr_fail(err, "out of memory");
    struct jr_call call = {JR_ALLGATHER, JR_FOR_NUMBER, JR_INT64, (uint8_t)op, .count = 2};
    if (!jr_comm_run_raw(comm, &call, gathered.data, number, err))
        return false;
    *number = combine_numbers((const struct jr_lua_number *)gathered.data, comm->size, op);
    return true;
}

bool jr_comm_broadcast_bytes(struct jr_comm *comm, struct jr_tensor *out, const void *bytes,
                             size_t length, jr_int root, struct jr_error *err)
{
    jr_int count = (jr_int)length;
    struct jr_call call = {JR_BROADCAST, JR_FOR_BROADCAST_VALUE, JR_INT64, .root = (int32_t)root,
                           .count = 1};
    if (!jr_comm_check_rank(comm, root, "root", err) ||
        !jr_comm_run_raw(comm, &call, &count, &count, err) ||
        !jr_tensor_prepare(out, jr_cpu_device(), JR_UINT8, &(struct jr_shape){1, {count}}, err)) {
        return false;
    }
    if (comm->rank == root)
        memcpy(out->data, bytes, length);
    return jr_comm_run(
        comm, &(struct jr_request){JR_BROADCAST, .root = root, .out = out, .in = out}, err);
}

bool jr_comm_allgather_bytes(struct jr_comm *comm, struct jr_tensor *out, const void *bytes,
                             size_t length, struct jr_error *err)
{
    jr_int longest = (jr_int)length;
    struct jr_call call = {JR_ALLREDUCE, JR_FOR_ALLGATHER_VALUE, JR_INT64, JR_MAX, .count = 1};
    struct jr_tensor padded = {0};
    bool done = jr_comm_run_raw(comm, &call, &longest, &longest, err) &&
                jr_tensor_prepare(&padded, jr_cpu_device(), JR_UINT8,
                                  &(struct jr_shape){1, {longest}}, err) &&
                jr_tensor_prepare(out, jr_cpu_device(), JR_UINT8,
                                  &(struct jr_shape){2, {comm->size, longest}}, err);
    if (done) {
        memcpy(padded.data, bytes, length);
        memset((char *)padded.data + length, 0, (size_t)longest - length);
        done =
            jr_comm_run(comm, &(struct jr_request){JR_ALLGATHER, .out = out, .in = &padded}, err);
    }
    jr_tensor_release(&padded);
    return done;
}

bool jr_comm_should_stop(struct jr_comm *comm, bool *stop, struct jr_error *err)
{
    struct jr_control *control = jr_self.control;
    if (!control->polls_for_stop)
        control->polls_for_stop = true;
    unsigned char asked = control->stop_signal != 0;
    struct jr_call call = {JR_ALLREDUCE, JR_FOR_SHOULD_STOP, JR_UINT8, JR_MAX, .count = 1};
    bool done = jr_comm_run_raw(comm, &call, &asked, &asked, err);
    *stop = asked != 0;
    return done;
}
