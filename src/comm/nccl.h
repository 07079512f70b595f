/* Collectives on GPU tensors, through NCCL. The members have agreed on each call beforehand. */
#pragma once

#include "comm/backend.h"

#define JR_NCCL_ID_BYTES 128

/* NCCL must be loaded. The rank that makes the id stays alive until all have joined. */
bool jr_nccl_make_id(char id[JR_NCCL_ID_BYTES], struct jr_error *err);
bool jr_nccl_join(struct jr_comm *comm, const char id[JR_NCCL_ID_BYTES], struct jr_error *err);

/* Enqueues it on the rank's stream. */
bool jr_nccl_run(const struct jr_comm *comm, const struct jr_call *call, void *out, const void *in,
                 struct jr_error *err);

bool jr_nccl_run_pair(const struct jr_comm *comm, const struct jr_side *send,
                      const struct jr_side *recv, struct jr_error *err);

/* This rank has no more use for it. */
void jr_nccl_drop(const struct jr_comm *comm);

/* As a back end's `split`. */
bool jr_nccl_split(struct jr_comm *parent, struct jr_comm *child, int leader, struct jr_error *err);

bool jr_nccl_is_started(void);

/* Fails once the communicators were aborted, which frees them. */
bool jr_nccl_check_is_usable(struct jr_error *err);

/* Destroys every communicator, which waits for the host's other ranks. The stream must be idle. */
bool jr_nccl_finish(struct jr_error *err);
