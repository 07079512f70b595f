#include "comm/shm/steps.h"

#include "comm/shm/mismatch.h"
#include "rank/self.h"
#include "tensor/arithmetic.h"

#define SPINS 64

static bool has_posted(const struct jr_shm_step *step, int member)
{
    return atomic_load_explicit(&jr_shm_post_of(step, member)->number, memory_order_acquire) ==
           step->number;
}

static bool have_arrived(struct jr_wait *wait)
{
    struct jr_shm_step *step = (struct jr_shm_step *)wait;
    while (step->arrived < step->end && has_posted(step, step->arrived))
        step->arrived++;
    return step->arrived == step->end;
}

static int next_absent(const struct jr_wait *wait, int from)
{
    const struct jr_shm_step *step = (const struct jr_shm_step *)wait;
    int lowest = JR_NO_RANK;
    for (int member = step->arrived; member < step->end && lowest != from; member++) {
        int rank = step->comm->world_ranks[member];
        if (rank >= from && (lowest == JR_NO_RANK || rank < lowest) && !has_posted(step, member))
            lowest = rank;
    }
    return lowest;
}

static struct jr_shm_step step_numbered(struct jr_comm *comm, const struct jr_call *call,
                                        uint64_t number)
{
    return (struct jr_shm_step){
        {next_absent, .is_over = have_arrived}, comm, call, number, .end = comm->size};
}

struct jr_shm_step jr_shm_begin_step(struct jr_comm *comm, const struct jr_call *call)
{
    return step_numbered(comm, call, ++jr_shm_of(comm)->rounds[jr_self.round].steps);
}

static bool ends_window(const struct jr_comm *comm, uint64_t number)
{
    return (number & (jr_shm_window(comm) - 1)) == 0;
}

static void post(const struct jr_shm_step *step)
{
    uint64_t *digest = &jr_shm_of(step->comm)->rounds[jr_self.round].digest;
    uint64_t words[2];
    memcpy(words, step->call, sizeof words);
    *digest = ends_window(step->comm, step->number - 1) ? 0 : *digest;
    *digest = jr_mix(jr_mix(*digest + words[0] + 1) + words[1]);
    struct jr_shm_post *mine = jr_shm_post_of(step, step->comm->rank);
    mine->call = *step->call;
    mine->digest = *digest;
    atomic_store_explicit(&mine->number, step->number, memory_order_release);
}

/* A sleeper waits for all, or for the root's data. */
static void wake_whom_it_helps(const struct jr_shm_step *step)
{
    const struct jr_comm *comm = step->comm;
    struct jr_shm_step whole = step_numbered(step->comm, step->call, step->number);
    bool is_source = step->call->root == comm->rank && jr_shm_is_from_root(step->call);
    if (!is_source && !have_arrived(&whole.wait))
        return;
    for (int member = 0; member < comm->size && jr_self.control->sleepers > 0; member++)
        jr_control_wake(jr_self.control, comm->world_ranks[member]);
}

static bool await_arrivals(struct jr_shm_step *step, struct jr_error *err)
{
    bool has_failed = !have_arrived(&step->wait) && !jr_wait(&step->wait, err);
    step->comm->is_broken[jr_self.round] = has_failed;
    return !has_failed;
}

static bool post_and_wait(struct jr_shm_step *step, struct jr_error *err)
{
    post(step);
    /* A look before the fence overlaps our store's journey with the peers'. */
    for (int spin = jr_self.has_own_core ? SPINS : 0; spin > 0 && !have_arrived(&step->wait);
         spin--)
        jr_relax();
    /* After this fence the last member to post sees every post, and every sleeper. */
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&jr_self.control->sleepers, memory_order_acquire) > 0)
        wake_whom_it_helps(step);
    return await_arrivals(step, err);
}

/* All have posted. */
static bool compare_calls(const struct jr_shm_step *step, bool has_returned, struct jr_error *err)
{
    const struct jr_shm_post *mine = jr_shm_post_of(step, step->comm->rank);
    bool agree = true;
    for (int member = 0; member < step->comm->size; member++)
        agree &= jr_shm_posts_agree(mine, jr_shm_post_of(step, member));
    jr_comm_ahead_on = NULL;
    return agree || jr_shm_check_window(step->comm, step->number, has_returned, err);
}

bool jr_shm_meet(struct jr_shm_step *step, struct jr_error *err)
{
    return post_and_wait(step, err) && compare_calls(step, false, err);
}

static bool may_go_ahead(const struct jr_shm_step *step)
{
    const struct jr_call *call = step->call;
    return step->comm->caller != NULL && !ends_window(step->comm, step->number) &&
           !jr_self.cell->closing && call->purpose == JR_FOR_TENSOR &&
           jr_collectives[call->collective].has_root &&
           (jr_shm_is_from_root(call) || call->root != step->comm->rank);
}

bool jr_shm_pass(struct jr_shm_step *step, struct jr_error *err)
{
    if (!may_go_ahead(step))
        return jr_shm_meet(step, err);
    struct jr_comm *comm = step->comm;
    struct jr_shm_comm *shm = jr_shm_of(comm);
    struct jr_shm_note *note = &shm->notes[jr_shm_slot(comm, comm->rank, step->number)];
    note->place = *comm->caller;
    note->number = step->number;
    jr_comm_ahead_on = comm;

    int source = jr_shm_is_from_root(step->call) ? step->call->root : comm->rank;
    step->arrived = source;
    step->end = source + 1;
    if (!post_and_wait(step, err))
        return false;
    if (jr_shm_posts_agree(jr_shm_post_of(step, comm->rank), jr_shm_post_of(step, source)))
        return true;
    step->arrived = 0;
    step->end = comm->size;
    return await_arrivals(step, err) && compare_calls(step, false, err);
}

/* Up to the last step of this window that all have posted. */
static bool compare_posted(struct jr_comm *comm, uint64_t last, struct jr_error *err)
{
    for (uint64_t number = last; number >= jr_shm_window_start(comm, last); number--) {
        struct jr_shm_step step = step_numbered(comm, NULL, number);
        if (have_arrived(&step.wait))
            return compare_calls(&step, true, err);
    }
    return true;
}

bool jr_shm_catch_up(struct jr_comm *comm, bool waits, struct jr_error *err)
{
    struct jr_shm_comm *shm = jr_shm_of(comm);
    uint64_t number = shm->rounds[jr_self.round].steps;
    if (!waits)
        return compare_posted(comm, number, err);
    struct jr_shm_step step = step_numbered(comm, NULL, number);
    size_t slot = jr_shm_slot(comm, comm->rank, number);
    jr_self.cell->last_call = shm->area->posts[slot].call;
    jr_self.awaited_call = shm->notes[slot].place;
    if (!await_arrivals(&step, err))
        return false;
    jr_self.awaited_call.line = 0;
    return compare_calls(&step, true, err);
}

bool jr_shm_agree(struct jr_comm *comm, const struct jr_call *call, struct jr_error *err)
{
    struct jr_shm_step step = jr_shm_begin_step(comm, call);
    return jr_shm_meet(&step, err);
}

static void prefetch_to_write(const char *line)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

void jr_shm_reclaim_next(const struct jr_shm_step *step, size_t bytes)
{
    const struct jr_shm_comm *shm = jr_shm_of(step->comm);
    size_t slot = jr_shm_slot(step->comm, step->comm->rank, step->number + 1);
    prefetch_to_write((const char *)&shm->area->posts[slot]);
    for (size_t done = 0; bytes > sizeof shm->area->posts->data && done < bytes;
         done += JR_CACHE_LINE)
        prefetch_to_write(shm->bodies[slot].data + done);
}
