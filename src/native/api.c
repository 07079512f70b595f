#include "native/api.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "comm/nccl.h"
#include "comm/values.h"
#include "cuda/gpu.h"

struct jr_error jr_native_error;
static struct jr_error *const err = &jr_native_error;
static struct jr_comm *world;

static const char *error(void)
{
    return err->text;
}

static void release(struct jobrun_tensor *tensor)
{
    if (tensor != NULL)
        jr_tensor_release(&tensor->tensor);
    free(tensor);
}

static struct jobrun_tensor *boxed(struct jr_tensor *tensor, bool is_made)
{
    struct jobrun_tensor *box = is_made ? malloc(sizeof *box) : NULL;
    if (box != NULL) {
        box->tensor = *tensor;
        return box;
    }
    if (is_made)
        jr_error_set(err, "out of memory");
    jr_tensor_release(tensor);
    return NULL;
}

static struct jobrun_tensor *zeros(int dims, const int64_t *sizes, const char *dtype_name,
                                   const char *device_name)
{
    struct jr_shape shape;
    enum jr_dtype dtype;
    struct jr_tensor made = {0};
    const struct jr_device *device = jr_device_find(device_name != NULL ? device_name : "cpu", err);
    return boxed(&made,
                 device != NULL && jr_shape_from(&shape, dims, sizes, err) &&
                     jr_dtype_find(dtype_name != NULL ? dtype_name : "float32", &dtype, err) &&
                     jr_tensor_prepare(&made, device, dtype, &shape, err) &&
                     jr_tensor_fill(&made, (struct jr_number){0}, err));
}

static void *data(const struct jobrun_tensor *tensor)
{
    return tensor != NULL ? tensor->tensor.data : NULL;
}

bool jr_native_exists(const void *argument)
{
    return argument != NULL || jr_fail(err, "an argument is NULL");
}

static bool copy(struct jobrun_tensor *out, const struct jobrun_tensor *in)
{
    return jr_native_exists(out) && jr_native_exists(in) &&
           jr_tensor_copy(&out->tensor, &in->tensor, err);
}

static struct DLManagedTensor *to_dlpack(const struct jobrun_tensor *tensor)
{
    return jr_native_exists(tensor) ? jr_tensor_to_dlpack(&tensor->tensor, err) : NULL;
}

static struct jobrun_tensor *from_dlpack(struct DLManagedTensor *managed)
{
    struct jr_tensor made = {0};
    return boxed(&made, jr_native_exists(managed) && jr_tensor_from_dlpack(&made, managed, err));
}

static bool run(struct jobrun_comm *comm, enum jr_collective collective,
                const struct jobrun_tensor *out, const struct jobrun_tensor *in, enum jobrun_op op,
                int root)
{
    if ((unsigned)op > JOBRUN_AVG)
        return jr_fail(err, "%d is no jobrun_op", op);
    struct jr_request request = {collective, (enum jr_combine_op)op, root,
                                 (const struct jr_tensor *)out, (const struct jr_tensor *)in};
    return jr_native_exists(comm) && jr_comm_run((struct jr_comm *)comm, &request, err);
}

static bool barrier(struct jobrun_comm *comm)
{
    return run(comm, JR_BARRIER, NULL, NULL, JOBRUN_SUM, 0);
}

static bool allreduce(struct jobrun_comm *comm, struct jobrun_tensor *tensor, enum jobrun_op op)
{
    return run(comm, JR_ALLREDUCE, tensor, tensor, op, 0);
}

static bool broadcast(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int root)
{
    return run(comm, JR_BROADCAST, tensor, tensor, JOBRUN_SUM, root);
}

static bool reduce(struct jobrun_comm *comm, struct jobrun_tensor *tensor, enum jobrun_op op,
                   int root)
{
    return run(comm, JR_REDUCE, tensor, tensor, op, root);
}

static bool allgather(struct jobrun_comm *comm, struct jobrun_tensor *out,
                      const struct jobrun_tensor *in)
{
    return run(comm, JR_ALLGATHER, out, in, JOBRUN_SUM, 0);
}

static bool reduce_scatter(struct jobrun_comm *comm, struct jobrun_tensor *out,
                           const struct jobrun_tensor *in, enum jobrun_op op)
{
    return run(comm, JR_REDUCE_SCATTER, out, in, op, 0);
}

static bool alltoall(struct jobrun_comm *comm, struct jobrun_tensor *out,
                     const struct jobrun_tensor *in)
{
    return run(comm, JR_ALLTOALL, out, in, JOBRUN_SUM, 0);
}

static bool gather(struct jobrun_comm *comm, struct jobrun_tensor *out,
                   const struct jobrun_tensor *in, int root)
{
    return run(comm, JR_GATHER, out, in, JOBRUN_SUM, root);
}

static bool scatter(struct jobrun_comm *comm, struct jobrun_tensor *out,
                    const struct jobrun_tensor *in, int root)
{
    return run(comm, JR_SCATTER, out, in, JOBRUN_SUM, root);
}

static bool send_to(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int peer)
{
    return run(comm, JR_SEND, tensor, tensor, JOBRUN_SUM, peer);
}

static bool receive_from(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int peer)
{
    return run(comm, JR_RECV, tensor, tensor, JOBRUN_SUM, peer);
}

static bool sendrecv(struct jobrun_comm *comm, struct jobrun_tensor *out, int source,
                     const struct jobrun_tensor *in, int destination)
{
    return jr_native_exists(comm) && jr_native_exists(out) && jr_native_exists(in) &&
           jr_comm_sendrecv((struct jr_comm *)comm, &out->tensor, source, &in->tensor, destination,
                            err);
}

static bool split(struct jobrun_comm *comm, int color, int key, struct jobrun_comm **child)
{
    /* They last as long as the rank, which this tells a leak checker. */
    static struct jr_buffer children;
    if (!jr_native_exists(comm) ||
        !jr_comm_split((struct jr_comm *)comm, color, key, (struct jr_comm **)child, err))
        return false;
    jr_buffer_append(&children, child, sizeof(void *));
    return true;
}

static void place_in(const struct jobrun_comm *comm, int *rank, int *size)
{
    *rank = ((const struct jr_comm *)comm)->rank;
    *size = ((const struct jr_comm *)comm)->size;
}

/* One rank alone has had no use for NCCL so far. */
static struct ncclComm *nccl(struct jobrun_comm *given)
{
    struct jr_comm *comm = (struct jr_comm *)given;
    char id[JR_NCCL_ID_BYTES];
    if (!jr_native_exists(comm) || !jr_nccl_check_is_usable(err))
        return NULL;
    if (comm->nccl == NULL && (jr_accelerator == NULL || comm->size > 1)) {
        jr_error_set(err, "this job has no NCCL; run it with --device cuda --backend nccl");
    } else if (comm->nccl != NULL || (jr_cuda_need(JR_NCCL, err) && jr_gpu_make_room(err) &&
                                      jr_nccl_make_id(id, err) && jr_nccl_join(comm, id, err))) {
        jr_gpu.nccl_is_lent = true;
    }
    return comm->nccl;
}

static bool should_stop(bool *stop)
{
    return jr_comm_should_stop(world, stop, err);
}

void jr_native_fill(struct jobrun *job, struct jr_comm *comm)
{
    world = comm;
    jr_gpu.stream_is_lent = true;
    *job = (struct jobrun){
        .world = (struct jobrun_comm *)comm,
        .cuda_device = jr_accelerator != NULL ? jr_gpu.index : -1,
        .stream = jr_gpu.stream,
        .error = error,
        .zeros = zeros,
        .release = release,
        .data = data,
        .copy = copy,
        .to_dlpack = to_dlpack,
        .from_dlpack = from_dlpack,
        .barrier = barrier,
        .allreduce = allreduce,
        .broadcast = broadcast,
        .reduce = reduce,
        .allgather = allgather,
        .reduce_scatter = reduce_scatter,
        .alltoall = alltoall,
        .gather = gather,
        .scatter = scatter,
        .send = send_to,
        .recv = receive_from,
        .split = split,
        .place_in = place_in,
        .nccl = nccl,
        .should_stop = should_stop,
        .sendrecv = sendrecv,
    };
}
