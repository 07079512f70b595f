/* For networks written in C, C++ or CUDA. Build one as networks/<name>.so, with a `jobrun_network`;
 * it links against nothing of jobrun's. docs/native.md has the rules. */
#ifndef JOBRUN_H
#define JOBRUN_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add to the end of `struct jobrun`, and run networks built for earlier ones.
 */
#define JOBRUN_ABI 2

struct jobrun_tensor;
struct jobrun_comm;
struct DLManagedTensor; /* dlpack/dlpack.h */
struct CUstream_st;     /* cudaStream_t points to one */
struct ncclComm;        /* and ncclComm_t */

enum jobrun_op { JOBRUN_SUM, JOBRUN_PROD, JOBRUN_MIN, JOBRUN_MAX, JOBRUN_AVG };

/* A checkpoint's state is a list of these, which ends with {NULL, NULL}. */
struct jobrun_entry {
    const char *name;
    struct jobrun_tensor *tensor;
};

/* A function that fails returns false or NULL, and `error` says why. Call them from one thread. */
struct jobrun {
    int rank, world_size, local_rank, local_world_size;
    int64_t seed, rank_seed;
    const char *dir;
    const char *device; /* "cpu" or "cuda:N" */
    struct jobrun_comm *world;

    /* -1 and NULL on the CPU. All work on tensors must go on this stream. */
    int cuda_device;
    struct CUstream_st *stream;

    const char *(*error)(void);

    /* The description's values, by dotted key; "kernel_size.1" is a list's first item. */
    bool (*number)(const char *key, double *value);
    bool (*integer)(const char *key, int64_t *value);
    bool (*boolean)(const char *key, bool *value);
    const char *(*text)(const char *key);

    /* Dense and row-major. `dtype` and `device` are named as in Lua. */
    struct jobrun_tensor *(*zeros)(int dims, const int64_t *shape, const char *dtype,
                                   const char *device);
    void (*release)(struct jobrun_tensor *tensor);
    void *(*data)(const struct jobrun_tensor *tensor);
    /* Between any dtypes and devices. */
    bool (*copy)(struct jobrun_tensor *out, const struct jobrun_tensor *in);
    /* Both share the elements. The first result is freed by its deleter; the second call takes
     * `managed` over if it succeeds. */
    struct DLManagedTensor *(*to_dlpack)(const struct jobrun_tensor *tensor);
    struct jobrun_tensor *(*from_dlpack)(struct DLManagedTensor *managed);

    /* As the methods of ctx.comm. */
    bool (*barrier)(struct jobrun_comm *comm);
    bool (*allreduce)(struct jobrun_comm *comm, struct jobrun_tensor *tensor, enum jobrun_op op);
    bool (*broadcast)(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int root);
    bool (*reduce)(struct jobrun_comm *comm, struct jobrun_tensor *tensor, enum jobrun_op op,
                   int root);
    bool (*allgather)(struct jobrun_comm *comm, struct jobrun_tensor *out,
                      const struct jobrun_tensor *in);
    bool (*reduce_scatter)(struct jobrun_comm *comm, struct jobrun_tensor *out,
                           const struct jobrun_tensor *in, enum jobrun_op op);
    bool (*alltoall)(struct jobrun_comm *comm, struct jobrun_tensor *out,
                     const struct jobrun_tensor *in);
    bool (*gather)(struct jobrun_comm *comm, struct jobrun_tensor *out,
                   const struct jobrun_tensor *in, int root);
    bool (*scatter)(struct jobrun_comm *comm, struct jobrun_tensor *out,
                    const struct jobrun_tensor *in, int root);
    bool (*send)(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int peer);
    bool (*recv)(struct jobrun_comm *comm, struct jobrun_tensor *tensor, int peer);
    /* A negative color joins nothing, and gives NULL. A communicator lasts as long as the rank. */
    bool (*split)(struct jobrun_comm *comm, int color, int key, struct jobrun_comm **child);
    void (*place_in)(const struct jobrun_comm *comm, int *rank, int *size);

    /* Borrowed: never destroy it. Calls made on it directly are not compared among the ranks. */
    struct ncclComm *(*nccl)(struct jobrun_comm *comm);

    /* As the methods of ctx. */
    bool (*should_stop)(bool *stop);
    bool (*log_metric)(int64_t step, const char *name, double value);

    /* From version 2 on. */
    bool resumed;
    const char *const *args; /* the words after "--", and then NULL */

    bool (*sendrecv)(struct jobrun_comm *comm, struct jobrun_tensor *out, int source,
                     const struct jobrun_tensor *in, int destination);

    /* The run's checkpoints; both are collective. Rank 0 stores `shared`, and each rank its `own`,
     * which may be NULL. Loading fills the tensors; `*step` is -1 if the run has saved none. `own`
     * stays as it is, and `*has_own` is false, if this rank's part is absent. */
    bool (*save_step)(int64_t step, const struct jobrun_entry *shared,
                      const struct jobrun_entry *own);
    bool (*load_latest)(int64_t *step, const struct jobrun_entry *shared,
                        const struct jobrun_entry *own, bool *has_own);

    /* Single files. It writes safetensors, and also reads those of torch.save, by dotted names. */
    bool (*write_checkpoint)(const char *path, const struct jobrun_entry *entries);
    bool (*read_checkpoint)(const char *path, const struct jobrun_entry *entries);
};

struct jobrun_network {
    int abi; /* JOBRUN_ABI */
    /* Declarations in YAML, as in "lr: {type: number, default: 0.1}"; or NULL. */
    const char *options;
    /* Runs on each rank. Returns NULL, or what went wrong. */
    const char *(*train)(const struct jobrun *job);
};

extern __attribute__((visibility("default"))) const struct jobrun_network jobrun_network;

#ifdef __cplusplus
}
#endif

#endif
