/* Communicators' lives on the shared-memory back end, and staging for memory outside the arena. */
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "comm/shm/shm.h"
#include "memory/arena.h"
#include "rank/self.h"

static const struct jr_backend backend;
static _Atomic uint64_t *channel_table;
/* Areas of ours, as jr_block, that other members may still be using. */
static struct jr_buffer retired;

_Atomic uint64_t *jr_shm_channel_entry(int sender, int receiver)
{
    struct jr_control *control = jr_self.control;
    int row = jr_control_peer(control, sender)->cell;
    return &channel_table[row * control->size + jr_control_peer(control, receiver)->cell];
}

static size_t slot_count(int size, size_t window)
{
    return (size_t)size * 2 * (window + 1);
}

/* Without the bodies, which need not start as zeros. */
static size_t head_bytes(int size, size_t window)
{
    return sizeof(struct jr_shm_area) +
           slot_count(size, window) * (sizeof(struct jr_shm_post) + sizeof(struct jr_shm_note));
}

static size_t area_bytes(int size, size_t window)
{
    return head_bytes(size, window) + slot_count(size, window) * sizeof(struct jr_shm_body);
}

static bool attach(struct jr_comm *comm, uint64_t offset, size_t window, struct jr_error *err)
{
    struct jr_shm_area *area =
        jr_arena_reach(&jr_own_arena, offset, area_bytes(comm->size, window), err);
    if (area == NULL)
        return false;
    struct jr_shm_comm *shm = calloc(1, sizeof *shm + (size_t)comm->size * sizeof(void *));
    if (shm == NULL)
        return jr_fail(err, "out of memory");
    shm->area = area;
    shm->notes = (struct jr_shm_note *)(area->posts + slot_count(comm->size, window));
    shm->bodies = (struct jr_shm_body *)(shm->notes + slot_count(comm->size, window));
    shm->area_offset = offset;
    shm->window = window;
    comm->state = shm;
    comm->backend = &backend;
    return true;
}

bool jr_shm_join_domain(struct jr_comm *domain, struct jr_error *err)
{
    size_t table_bytes = jr_round_up(
        (size_t)domain->size * (size_t)domain->size * sizeof *channel_table, JR_CACHE_LINE);
    size_t window = domain->size == jr_self.control->world_size ? JR_SHM_WINDOW : 1;
    /* Whoever comes first claims the space; a claim that loses the race is never touched. */
    uint64_t offset = jr_self.control->comm_offset;
    if (offset == 0) {
        uint64_t claimed;
        if (jr_arena_claim(&jr_own_arena, table_bytes + area_bytes(domain->size, window), &claimed,
                           err) == NULL)
            return false;
        if (atomic_compare_exchange_strong(&jr_self.control->comm_offset, &offset, claimed))
            offset = claimed;
    }
    jr_heap_share();
    channel_table = jr_arena_reach(&jr_own_arena, offset, table_bytes, err);
    return channel_table != NULL && attach(domain, offset + table_bytes, window, err);
}

static void free_unused_areas(void)
{
    struct jr_block *blocks = (struct jr_block *)retired.data;
    size_t kept = 0;
    for (size_t i = 0; i < retired.length / sizeof *blocks; i++) {
        if (((struct jr_shm_area *)blocks[i].data)->users == 0) {
            jr_heap_release(&blocks[i]);
        } else {
            blocks[kept++] = blocks[i];
        }
    }
    retired.length = kept * sizeof *blocks;
}

static bool allocate_area(int size, struct jr_block *block, struct jr_error *err)
{
    free_unused_areas();
    if (!jr_heap_allocate(area_bytes(size, 1), block, err))
        return false;
    struct jr_shm_area *area = memset(block->data, 0, head_bytes(size, 1));
    area->users = size;
    return true;
}

static bool split(struct jr_comm *parent, struct jr_comm *child, int leader, struct jr_error *err)
{
    struct jr_block owned = {0};
    if (child != NULL && child->rank == 0 && !allocate_area(child->size, &owned, err))
        return false;
    uint64_t offsets[JR_MAX_LOCAL_RANKS];
    struct jr_call call = {
        .collective = JR_ALLGATHER, .purpose = JR_FOR_SPLIT, .dtype = JR_INT64, .count = 1};
    if (!jr_shm_collective(parent, &call, (struct jr_span){offsets, 0},
                           (struct jr_span){&owned.offset, 0}, err))
        return false;
    if (child == NULL)
        return true;
    if (!attach(child, offsets[leader], 1, err))
        return false;
    jr_shm_of(child)->owned = owned;
    return true;
}

static void release(struct jr_comm *comm)
{
    struct jr_shm_comm *shm = comm->state;
    shm->area->users--;
    if (shm->owned.data != NULL)
        jr_buffer_append(&retired, &shm->owned, sizeof shm->owned);
    free(shm);
}

/* Peers only ever touch a rank's input, so only that needs to be where they can reach it. */
static bool run(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                struct jr_span in, struct jr_error *err)
{
    size_t pieces = jr_collectives[call->collective].in_has_all ? (size_t)comm->size : 1;
    size_t bytes = jr_call_host_bytes(call) * pieces;
    if (in.offset != 0 || jr_shm_is_inline(bytes) || in.data == NULL)
        return jr_shm_collective(comm, call, out, in, err);
    struct jr_block block;
    if (!jr_heap_allocate(bytes, &block, err))
        return false;
    struct jr_span staged = {memcpy(block.data, in.data, bytes), block.offset};
    bool is_both = out.data == in.data;
    bool done = jr_shm_collective(comm, call, is_both ? staged : out, staged, err);
    if (done && is_both)
        memcpy(out.data, staged.data, bytes);
    jr_heap_release(&block);
    return done;
}

static const struct jr_backend backend = {.run = run,
                                          .run_pair = jr_shm_run_pair,
                                          .catch_up = jr_shm_catch_up,
                                          .split = split,
                                          .release = release};
