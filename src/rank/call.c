#include "rank/call.h"

#include <stdio.h>
#include <string.h>

#include "rank/self.h"

#define MOST_LISTED 8

const struct jr_collective_kind jr_collectives[JR_COLLECTIVES] = {
    [JR_BARRIER] = {.name = "barrier"},
    [JR_ALLREDUCE] = {"allreduce", .has_op = true},
    [JR_BROADCAST] = {"broadcast", .has_root = true},
    [JR_REDUCE] = {"reduce", .has_op = true, .has_root = true},
    [JR_ALLGATHER] = {"allgather", .out_has_all = true},
    [JR_REDUCE_SCATTER] = {"reduce_scatter", .has_op = true, .in_has_all = true},
    [JR_ALLTOALL] = {"alltoall", .in_has_all = true, .out_has_all = true},
    [JR_GATHER] = {"gather", .has_root = true, .out_has_all = true},
    [JR_SCATTER] = {"scatter", .has_root = true, .in_has_all = true},
    [JR_SEND] = {.name = "send"},
    [JR_RECV] = {.name = "recv"},
};

const char *const jr_combine_names[] = {"sum", "prod", "min", "max", "avg", NULL};

static void describe_tensor_call(const struct jr_call *call, char *text, size_t size)
{
    const struct jr_collective_kind *kind = &jr_collectives[call->collective];
    char place[32] = "";
    if (kind->has_root || call->collective >= JR_SEND) {
        snprintf(place, sizeof place, ", %s %d",
                 kind->has_root                ? "root"
                 : call->collective == JR_SEND ? "to rank"
                                               : "from rank",
                 call->root);
    }
    snprintf(text, size, "%s(%llu x %s%s%s%s%s%s)", kind->name, (unsigned long long)call->count,
             jr_dtype_names[call->dtype], call->purpose == JR_FOR_DEVICE ? " on the GPU" : "",
             kind->in_has_all || kind->out_has_all ? " per rank" : "", kind->has_op ? ", " : "",
             kind->has_op ? jr_combine_names[call->op] : "", place);
}

bool jr_call_is_sound(const struct jr_call *call)
{
    return call->collective < JR_COLLECTIVES && call->dtype < JR_DTYPES && call->op <= JR_AVG;
}

void jr_call_describe(const struct jr_call *call, char *text, size_t size)
{
    switch (call->purpose) {
    case JR_FOR_NUMBER:
        snprintf(text, size, "allreduce(a number, %s)", jr_combine_names[call->op]);
        break;
    case JR_FOR_BROADCAST_VALUE:
        snprintf(text, size, "broadcast_value(root %d)", call->root);
        break;
    case JR_FOR_ALLGATHER_VALUE:
        snprintf(text, size, "allgather_value()");
        break;
    case JR_FOR_SPLIT:
        snprintf(text, size, "split()");
        break;
    case JR_FOR_SHOULD_STOP:
        snprintf(text, size, "should_stop()");
        break;
    default:
        if (call->collective == JR_BARRIER) {
            snprintf(text, size, "barrier()");
        } else {
            describe_tensor_call(call, text, size);
        }
    }
}

static int count_same(const struct jr_call *calls, int from, int to, const struct jr_call *call)
{
    int same = 0;
    for (int i = from; i < to; i++)
        same += memcmp(&calls[i], call, sizeof *call) == 0;
    return same;
}

bool jr_calls_disagree(const struct jr_call *calls, const int *ranks, int count,
                       struct jr_error *err)
{
    jr_error_set(err, "the ranks disagree on a collective");
    for (int first = 0, kinds = 0; first < count && kinds < MOST_LISTED; first++) {
        if (count_same(calls, 0, first, &calls[first]) > 0)
            continue;
        kinds++;
        int listed = 0;
        for (int i = first; i < count; i++) {
            if (count_same(calls, i, i + 1, &calls[first]) > 0 && listed++ < MOST_LISTED) {
                jr_error_append(err, "%srank %d", listed == 1 ? "\n  " : ", ", ranks[i]);
            }
        }
        if (listed > MOST_LISTED)
            jr_error_append(err, " and %d more", listed - MOST_LISTED);
        char text[128];
        jr_call_describe(&calls[first], text, sizeof text);
        jr_error_append(err, ": %s", text);
    }
    return jr_self_note_fault(JR_FAULT_MISMATCH, JR_NO_RANK, err);
}
