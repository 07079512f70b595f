/* Rank 1 stops in the middle of a recv, until rank 0's send has timed out. Rank 0 then changes its
 * tensor, which rank 1 must not see. */
#include <jobrun.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define BYTES (1 << 20)
#define TRAP_BYTES 65536

static char *trap;

static void stop_at_trap(int number)
{
    (void)number;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): on Linux it is only a system call */
    mprotect(trap, TRAP_BYTES, PROT_READ | PROT_WRITE);
    raise(SIGSTOP);
}

static const char *train(const struct jobrun *job)
{
    struct jobrun_tensor *tensor = job->zeros(1, (int64_t[]){BYTES}, "uint8", "cpu");
    if (tensor == NULL)
        return job->error();
    char *data = job->data(tensor);
    bool done;
    if (job->rank == 0) {
        memset(data, 1, BYTES);
        done = job->send(job->world, tensor, 1);
        memset(data, 7, BYTES);
    } else {
        /* At the front, which is never left to the sender. */
        trap = data;
        signal(SIGSEGV, stop_at_trap);
        mprotect(trap, TRAP_BYTES, PROT_NONE);
        done = job->recv(job->world, tensor, 0);
        puts(memchr(data, 7, BYTES) != NULL ? "changed" : "as sent");
    }
    job->release(tensor);
    return done ? NULL : job->error();
}

const struct jobrun_network jobrun_network = {JOBRUN_ABI, NULL, train};
