#include "script/stack.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include "os/signals.h"
#include "rank/self.h"

#define MOST_FRAMES 40

static lua_State *served;
static sigjmp_buf escape;
static volatile sig_atomic_t is_walking;

void jr_stack_describe(lua_State *L, char *text, size_t size)
{
    *text = '\0';
    size_t used = 0;
    lua_Debug frame;
    for (int level = 0; level < MOST_FRAMES && lua_getstack(L, level, &frame) && used < size;
         level++) {
        lua_getinfo(L, "Sln", &frame);
        char line[16] = "";
        if (frame.currentline > 0)
            snprintf(line, sizeof line, ":%d", frame.currentline);
        used += (size_t)snprintf(text + used, size - used, "%s%s: in %.60s\n", frame.short_src,
                                 line, frame.name != NULL ? frame.name : "a function");
    }
}

void jr_stack_note(lua_State *L)
{
    char text[sizeof((struct jr_rank_texts *)NULL)->stack] = "";
    const struct jr_place *call = &jr_self.awaited_call;
    if (call->line > 0)
        snprintf(text, sizeof text, "%s:%d: in a call from which it has gone ahead\n", call->file,
                 call->line);
    jr_stack_describe(L, text + strlen(text), sizeof text - strlen(text));
    memcpy(jr_control_texts(jr_self.control, jr_self.rank)->stack, text, sizeof text);
}

/* A signal may catch the interpreter between two states, so a fault here is survived. */
static void write_frames_from_handler(void)
{
    if (sigsetjmp(escape, 1) == 0) {
        sigset_t faults;
        sigemptyset(&faults);
        sigaddset(&faults, SIGSEGV);
        sigprocmask(SIG_UNBLOCK, &faults, NULL);
        is_walking = true;
        jr_stack_note(served);
    }
    is_walking = false;
}

/* A wait that the job's end has cut short stays on record, and so must the stack of its call. */
static bool keeps_stack(void)
{
    return jr_self.has_given_up_wait;
}

static void write_exact_frames(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    /* An interrupt's hook must not be removed in place of this one. */
    sigset_t before = jr_signals_hold();
    if (lua_gethook(L) == write_exact_frames)
        lua_sethook(L, NULL, 0, 0);
    jr_signals_release(&before);
    if (!keeps_stack())
        jr_stack_note(L);
}

static void on_request(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    int saved_errno = errno;
    if (!keeps_stack())
        write_frames_from_handler();
    if (info->si_value.sival_int != 0) {
        /* It was stopped, and was let go on only for this. */
        raise(SIGSTOP);
    } else if (lua_gethook(served) == NULL) {
        /* Running Lua records its line only now and then; a hook sees the true one. */
        lua_sethook(served, write_exact_frames, LUA_MASKCOUNT, 1);
    }
    errno = saved_errno;
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    if (is_walking)
        siglongjmp(escape, 1);
    /* Writing a core can take long, and the peers must not be blamed meanwhile. */
    if (!jr_self.control->interrupted)
        jr_control_blame(jr_self.control, jr_self.rank);
    write_frames_from_handler();
    signal(number, SIG_DFL);
    raise(number);
}

void jr_stack_serve(lua_State *L)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    static char room[64 * 1024];
    served = L;
    stack_t current;
    if (sigaltstack(NULL, &current) == 0 && (current.ss_flags & SS_DISABLE) != 0)
        sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    for (size_t i = 0; i < JR_LENGTH(crashes); i++)
        jr_signal_handle(crashes[i], on_crash, SA_ONSTACK);
    jr_signal_handle(JR_SIGNAL_STACK, on_request, SA_RESTART);
}
