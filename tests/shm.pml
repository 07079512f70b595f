/* The steps of src/comm/shm/collectives.c and the sleep of src/rank/wait.c, for Spin.
 *
 * As on Arm, a rank's stores become visible late and in any order, unless a release or a fence
 * orders them; every load in the C code that this models is an acquire. A sleep has no time-out here,
 * so a lost wake-up is a deadlock. Each WITHOUT_ macro removes a safeguard, and must be caught. */
#define STEPS 3
#ifdef WITHOUT_SECOND_SLOT
#define SLOT(step, member) (member)
#else
#define SLOT(step, member) ((step) % 2 * RANKS + (member))
#endif

byte data[2 * RANKS], number[2 * RANKS];
byte late_data[RANKS], late_number[RANKS]; /* the step whose store is still on its way */
bool asleep[RANKS], in_futex[RANKS];
byte sleepers;

#define DRAINED (late_data[me] == 0 && late_number[me] == 0)

active [RANKS] proctype rank()
{
    byte me = _pid, step, arrived, other;
    for (step : 1 .. STEPS) {
        atomic { DRAINED -> late_data[me] = step; late_number[me] = step; arrived = 0 }
        /* The spin before the fence, which may end at any point. */
        do
        :: atomic { arrived < RANKS && (arrived == me || number[SLOT(step, arrived)] == step) -> arrived++ }
        :: break
        od
#ifndef WITHOUT_FENCE
        DRAINED;
#endif
        do
        :: atomic { arrived < RANKS && (arrived == me || number[SLOT(step, arrived)] == step) -> arrived++ }
        :: else -> break
        od
        if
        :: arrived == RANKS ->
            for (other : 0 .. RANKS - 1) {
                if
                :: sleepers == 0 -> break
                :: else
                fi
                if
                :: atomic { asleep[other] -> asleep[other] = false }
                   in_futex[other] = false
                :: else
                fi
            }
        :: else ->
            /* While it yields it may see the last post, and then wakes nobody. */
            do
            :: atomic { arrived < RANKS && (arrived == me || number[SLOT(step, arrived)] == step) -> arrived++ }
            :: break
            od
            if
            :: arrived < RANKS ->
                sleepers++;
                do
                :: asleep[me] = true;
                   DRAINED;
                   do
                   :: atomic { arrived < RANKS && number[SLOT(step, arrived)] == step -> arrived++ }
                   :: else -> break
                   od
                   if
                   :: arrived == RANKS -> break
                   :: else -> in_futex[me] = asleep[me]; !in_futex[me]
                   fi
                od
                sleepers--;
                asleep[me] = false
            :: else
            fi
        fi
        for (other : 0 .. RANKS - 1) {
            assert(other == me || data[SLOT(step, other)] == step)
        }
        other = 0
    }
}

active [RANKS] proctype memory()
{
    byte me = _pid - RANKS;
end:
    do
    :: d_step { late_data[me] > 0 -> data[SLOT(late_data[me], me)] = late_data[me]; late_data[me] = 0 }
    :: d_step {
#ifndef WITHOUT_RELEASE
           late_data[me] == 0 &&
#endif
           late_number[me] > 0 -> number[SLOT(late_number[me], me)] = late_number[me]; late_number[me] = 0
       }
    od
}
