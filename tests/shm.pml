/* The steps of src/comm/shm/steps.c and the sleep of src/rank/wait.c, for Spin. Every call is a
 * broadcast from rank 0, and each rank is free to go ahead at it or to wait for all.
 *
 * As on Arm, a rank's stores become visible late and in any order, unless a release or a fence
 * orders them; every load in the C code that this models is an acquire. A sleep has no time-out here,
 * so a lost wake-up is a deadlock. Each WITHOUT_ macro removes a safeguard, and must be caught. */
#define WINDOW 2
#define ROOT 0
#ifdef WITHOUT_SECOND_WINDOW
#define SLOTS WINDOW
#else
#define SLOTS (2 * WINDOW)
#endif
#define SLOT(step, member) ((member) * SLOTS + (step) % SLOTS)

byte data[SLOTS * RANKS], number[SLOTS * RANKS];
byte late_data[RANKS], late_number[RANKS]; /* the step whose store is still on its way */
bool asleep[RANKS], in_futex[RANKS];
byte sleepers;

#define DRAINED (late_data[me] == 0 && late_number[me] == 0)
#define HAS_POSTED(member) ((member) == me || number[SLOT(step, member)] == step)
#define ONE_MORE(count, end) atomic { count < end && HAS_POSTED(count) -> count++ }

inline wake_whom_it_helps()
{
    do
    :: ONE_MORE(other, RANKS)
    :: else -> break
    od
    if
    :: me == ROOT || other == RANKS ->
        for (other : 0 .. RANKS - 1) {
            if
            :: atomic { asleep[other] -> asleep[other] = false }
               in_futex[other] = false
            :: else
            fi
        }
    :: else
    fi
    other = 0
}

inline sleep_until_they_arrive()
{
    sleepers++;
    do
    :: asleep[me] = true;
       DRAINED;
       do
       :: ONE_MORE(arrived, awaited)
       :: else -> break
       od
       if
       :: arrived == awaited -> break
       :: else -> in_futex[me] = asleep[me]; !in_futex[me]
       fi
    od
    sleepers--;
    asleep[me] = false
}

active [RANKS] proctype rank()
{
    byte me = _pid, step, arrived, awaited, other, earlier;
    for (step : 1 .. STEPS) {
        atomic {
            DRAINED -> late_data[me] = step; late_number[me] = step; arrived = 0;
            if
            :: awaited = RANKS
#ifdef WITHOUT_WINDOWS_END
            :: awaited = ROOT + 1
#else
            :: step % WINDOW != 0 -> awaited = ROOT + 1
#endif
            fi
        }
#ifndef WITHOUT_FENCE
        DRAINED;
#endif
        if
        :: sleepers > 0 -> wake_whom_it_helps()
        :: else
        fi
        /* It spins and yields for as long as it likes. */
        do
        :: ONE_MORE(arrived, awaited)
        :: break
        od
        if
        :: arrived < awaited -> sleep_until_they_arrive()
        :: else
        fi
        /* The root's data; and after waiting for all, each call that a mismatch would have it read. */
        atomic {
            for (other : 0 .. awaited - 1) {
                for (earlier : (awaited == RANKS -> step - (step - 1) % WINDOW : step) .. step) {
                    assert(other == me || data[SLOT(earlier, other)] == earlier)
                }
            }
            other = 0; earlier = 0; arrived = 0; awaited = 0
        }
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
