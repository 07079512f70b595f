/* Calls everything in jobrun.h, and reads its tensors through DLPack's own header. */
#include <dlpack/dlpack.h>
#include <jobrun.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    if (!(condition))                                                                              \
    return puts(job->error()), #condition

static const struct jobrun *job;
static struct jobrun_tensor *made[32];
static int made_count, deletions;

static struct jobrun_tensor *filled(int64_t count, int32_t first)
{
    struct jobrun_tensor *host = job->zeros(1, &count, "int32", "cpu");
    for (int i = 0; i < count; i++)
        ((int32_t *)job->data(host))[i] = first + i;
    made[made_count] = job->zeros(1, &count, "int32", job->device);
    job->copy(made[made_count], host);
    job->release(host);
    return made[made_count++];
}

static int last(const struct jobrun_tensor *tensor, int64_t count)
{
    struct jobrun_tensor *host = job->zeros(1, &count, "int32", NULL);
    int value = job->copy(host, tensor) ? ((int32_t *)job->data(host))[count - 1] : -1;
    job->release(host);
    return value;
}

static const char *collectives(void)
{
    struct jobrun_comm *world = job->world, *alone;
    int rank = job->rank, size;
    struct jobrun_tensor *t;
    CHECK(job->world_size == 2 && job->barrier(world));
    CHECK(job->allreduce(world, t = filled(1, rank + 2), JOBRUN_PROD) && last(t, 1) == 6);
    CHECK(job->broadcast(world, t = filled(1, rank), 1) && last(t, 1) == 1);
    CHECK(job->reduce(world, t = filled(1, rank), JOBRUN_MAX, 0) && last(t, 1) == 1);
    CHECK(job->allgather(world, t = filled(2, 0), filled(1, 5 + rank)) && last(t, 2) == 6);
    CHECK(job->reduce_scatter(world, t = filled(1, 0), filled(2, 1), JOBRUN_SUM) &&
          last(t, 1) == 2 + 2 * rank);
    CHECK(job->alltoall(world, t = filled(2, 0), filled(2, 10 * rank)) && last(t, 2) == 10 + rank);
    CHECK(job->gather(world, t = filled(2, 0), filled(1, 7), 1) &&
          last(t, 2) == (rank == 1 ? 7 : 1));
    CHECK(job->scatter(world, t = filled(1, 0), rank == 0 ? filled(2, 3) : NULL, 0) &&
          last(t, 1) == 3 + rank);
    CHECK((rank == 0 ? job->send : job->recv)(world, t = filled(1, 9 + rank), 1 - rank) &&
          last(t, 1) == 9);
    CHECK(job->sendrecv(world, t = filled(1, 0), 1 - rank, filled(1, 4 + rank), 1 - rank) &&
          last(t, 1) == 5 - rank);
    CHECK(!job->save_step(1, (struct jobrun_entry[]){{"a", t}, {"a", t}, {0}}, NULL) &&
          !job->read_checkpoint(NULL, NULL));
    CHECK(!job->save_step(1, (struct jobrun_entry[]){{"a", NULL}, {0}}, NULL));
    CHECK(job->save_step(1, (struct jobrun_entry[]){{"a", filled(1, 3)}, {0}}, NULL));
    CHECK(job->load_latest(&(int64_t){0}, (struct jobrun_entry[]){{"a", t}, {0}}, NULL, NULL) &&
          last(t, 1) == 3);
    CHECK(!job->allreduce(world, NULL, JOBRUN_SUM) && !job->broadcast(world, t, 2));
    CHECK((job->nccl(world) != NULL) == (job->cuda_device >= 0) &&
          (job->stream != NULL) == (job->cuda_device >= 0));
    CHECK(job->split(world, rank, 0, &alone));
    job->place_in(alone, &rank, &size);
    CHECK(rank == 0 && size == 1);
    while (made_count > 0)
        job->release(made[--made_count]);
    return NULL;
}

static void count_deletion(DLManagedTensor *managed)
{
    deletions += managed->manager_ctx == &deletions;
}

static const char *dlpack(void)
{
    struct jobrun_tensor *tensor = job->zeros(2, (int64_t[]){2, 3}, "bfloat16", job->device);
    DLManagedTensor *lent = job->to_dlpack(tensor);
    const DLTensor *view = &lent->dl_tensor;
    CHECK(view->data == job->data(tensor) && view->ndim == 2 && view->shape[1] == 3 &&
          view->strides[0] == 3);
    CHECK(view->dtype.code == kDLBfloat && view->dtype.bits == 16 && view->dtype.lanes == 1 &&
          view->byte_offset == 0);
    CHECK(view->device.device_type == (job->cuda_device < 0 ? kDLCPU : kDLCUDA));
    job->release(tensor);
    lent->deleter(lent);

    static float own[5001];
    own[5000] = 1;
    DLManagedTensor given = {
        {own, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){5000}, (int64_t[]){2}, 4},
        &deletions,
        count_deletion};
    CHECK(job->from_dlpack(&given) == NULL);
    given.dl_tensor.strides = NULL;
    CHECK((tensor = job->from_dlpack(&given)) != NULL &&
          job->allreduce(job->world, tensor, JOBRUN_SUM) && own[5000] == 2);
    const struct jobrun_entry state[] = {{"own", tensor}, {NULL, NULL}};
    int64_t step;
    CHECK(job->save_step(1, state, state) && job->load_latest(&step, state, state, NULL));
    CHECK(!job->read_checkpoint("absent.safetensors", state));
    job->release(tensor);
    CHECK(deletions == 1);
    return NULL;
}

static const char *train(const struct jobrun *given)
{
    job = given;
    int64_t width;
    bool crashes;
    double number;
    CHECK(job->boolean("crash", &crashes) && job->integer("size.2", &width) && width == 5);
    if (crashes)
        *(volatile int *)NULL = 0; /* NOLINT(clang-analyzer-core.NullDereference) */
    CHECK(strcmp(job->text("name"), "c") == 0 && !job->number("name", &number) &&
          job->text("absent") == NULL);
    const char *problem = collectives();
    return problem != NULL ? problem : dlpack();
}

const struct jobrun_network jobrun_network = {
    JOBRUN_ABI, "size: {type: pair, default: 3x5}\ncrash: {type: boolean, default: no}", train};
