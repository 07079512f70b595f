/* jobrun.internal.c.supervisor: the front process, the console, children, and events. */
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/descendants.h"
#include "os/descriptors.h"
#include "os/io.h"
#include "os/signals.h"
#include "rank/control.h"
#include "script/bindings.h"
#include "script/stack.h"
#include "supervisor/console.h"
#include "supervisor/events.h"
#include "supervisor/guard.h"
#include "supervisor/heartbeat.h"
#include "supervisor/stall_alarm.h"

static void set_exit(lua_State *L, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        jr_set_integer(L, "signal", WTERMSIG(wait_status));
    jr_set_integer(L, "code",
                   WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status)
                                            : WEXITSTATUS(wait_status));
}

static int supervisor_split(lua_State *L)
{
    struct jr_guard_result result;
    struct jr_error err;
    if (!jr_guard_split(&result, &err))
        return jr_return_failure(L, &err);
    if (result.in_supervisor)
        return 0;
    lua_newtable(L);
    set_exit(L, result.wait_status);
    jr_set_integer(L, "pid", result.supervisor);
    jr_set_boolean(L, "was_abandoned", result.was_abandoned);
    jr_set_string(L, "dir", result.notes[JR_NOTE_DIR]);
    return 1;
}

static int supervisor_note(lua_State *L)
{
    static const char *const topics[] = {"dir", "sync_file", "draft", NULL};
    jr_guard_note((enum jr_note)luaL_checkoption(L, 1, NULL, topics), jr_check_c_string(L, 2));
    return 0;
}

static int supervisor_heartbeat(lua_State *L)
{
    if (lua_isnoneornil(L, 1)) {
        jr_heartbeat_stop();
        return 0;
    }
    size_t length;
    const char *paths = luaL_checklstring(L, 1, &length);
    return luaL_fileresult(L, jr_heartbeat_start(paths, length, luaL_checknumber(L, 2)), NULL);
}

static int supervisor_heartbeat_was_late(lua_State *L)
{
    lua_pushboolean(L, jr_heartbeat_was_late());
    return 1;
}

static int supervisor_take_over(lua_State *L)
{
    (void)L;
    fflush(NULL);
    jr_guard_defer_signals();
    jr_guard_note_idle(false);
    jr_console_open();
    return 0;
}

static int supervisor_say(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    jr_console_open();
    jr_console_say(JR_STDERR, text, length);
    jr_console_pump();
    return 0;
}

static int supervisor_show(lua_State *L)
{
    static const char *const channels[] = {"stdout", "stderr", NULL};
    enum jr_channel channel = (enum jr_channel)luaL_checkoption(L, 1, NULL, channels);
    size_t length;
    const char *text = luaL_checklstring(L, 3, &length);
    jr_console_open();
    jr_console_write(channel, lua_topointer(L, 2), "", text, length);
    jr_console_pump();
    return 0;
}

static int supervisor_is_behind(lua_State *L)
{
    lua_pushboolean(L, jr_console_paused_until() != 0);
    return 1;
}

static int supervisor_footer(lua_State *L)
{
    jr_console_open();
    jr_console_set_footer(luaL_optstring(L, 1, NULL));
    jr_console_pump();
    return 0;
}

static int supervisor_drain(lua_State *L)
{
    jr_guard_note_idle(true);
    int stop_signal = jr_console_drain(luaL_checknumber(L, 1));
    jr_guard_note_idle(false);
    lua_pushinteger(L, stop_signal);
    return stop_signal != 0;
}

static int supervisor_signal_name(lua_State *L)
{
    lua_pushstring(L, jr_signal_name((int)luaL_checkinteger(L, 1)));
    return 1;
}

static void append_pid(pid_t pid, void *context)
{
    lua_State *L = context;
    lua_pushinteger(L, pid);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int supervisor_children(lua_State *L)
{
    pid_t parent = (pid_t)luaL_optinteger(L, 1, getpid());
    lua_newtable(L);
    if (parent != getpid() || jr_has_children())
        jr_each_child(parent, append_pid, L);
    return 1;
}

static int supervisor_kill_child(lua_State *L)
{
    pid_t child = (pid_t)luaL_checkinteger(L, 1);
    luaL_argcheck(L, child > 1, 1, "no single process");
    jr_kill_child(child);
    return 0;
}

static int supervisor_adopt_orphans(lua_State *L)
{
    (void)L;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return 0;
}

static int supervisor_end_descendants(lua_State *L)
{
    (void)L;
    jr_end_descendants(NULL);
    return 0;
}

static lua_State *stalling_state;
static char stall_message[512];

static _Noreturn void exit_timed_out(int number)
{
    (void)number;
    _exit(124);
}

/* The front process ends what is left. */
static void report_stall(void)
{
    /* The signal may have caught the interpreter between two states. */
    signal(SIGSEGV, exit_timed_out);
    jr_signals_unblock_all();
    jr_write_all(STDERR_FILENO, stall_message, strlen(stall_message));
    char stack[4096];
    jr_stack_describe(stalling_state, stack, sizeof stack);
    const char *end;
    for (const char *frame = stack; (end = strchr(frame, '\n')) != NULL; frame = end + 1) {
        if (strncmp(frame, "[C]: in xpcall", strlen("[C]: in xpcall")) == 0)
            break;
        jr_write_all(STDERR_FILENO, "\t", 1);
        jr_write_all(STDERR_FILENO, frame, (size_t)(end + 1 - frame));
    }
    exit_timed_out(0);
}

static int supervisor_exit_on_stall(lua_State *L)
{
    if (lua_isnoneornil(L, 1)) {
        jr_stall_alarm_clear();
        return 0;
    }
    stalling_state = L;
    snprintf(stall_message, sizeof stall_message, "%s", luaL_checkstring(L, 2));
    jr_stall_alarm_set(luaL_checknumber(L, 1), report_stall);
    return 0;
}

static int supervisor_descriptor_limit(lua_State *L)
{
    lua_pushinteger(L, jr_descriptors_limit());
    return 1;
}

static void add_event(const struct jr_event *event, void *context)
{
    static const char *const kinds[] = {"signal",    "exit",  "news", "traceback",
                                        "slow_disk", "ready", "child"};
    lua_State *L = context;
    lua_newtable(L);
    jr_set_string(L, "kind", kinds[event->kind]);
    jr_set_integer(L, "number", event->number);
    jr_set_integer(L, "owner", event->owner);
    if (event->kind == JR_EVENT_SIGNAL) {
        jr_set_boolean(L, "from_front", event->from_front);
        jr_set_integer(L, "sender", event->sender);
        jr_set_boolean(L, "asks_to_stop",
                       event->number == SIGKILL || jr_signal_asks_to_stop(event->number));
    } else if (event->kind == JR_EVENT_EXIT || event->kind == JR_EVENT_CHILD) {
        set_exit(L, event->wait_status);
        jr_set_integer(L, "peak_kib", event->peak_kib);
    }
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int supervisor_wait(lua_State *L)
{
    double seconds = luaL_checknumber(L, 1);
    lua_newtable(L);
    jr_events_wait(seconds, add_event, L);
    return 1;
}

static int supervisor_watch(lua_State *L)
{
    return luaL_fileresult(L, jr_events_watch((int)luaL_checkinteger(L, 1), lua_toboolean(L, 2)),
                           NULL);
}

static int supervisor_unwatch(lua_State *L)
{
    jr_events_unwatch((int)luaL_checkinteger(L, 1));
    return 0;
}

int jr_open_supervisor(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"split", supervisor_split},
        {"note", supervisor_note},
        {"heartbeat", supervisor_heartbeat},
        {"heartbeat_was_late", supervisor_heartbeat_was_late},
        {"take_over", supervisor_take_over},
        {"say", supervisor_say},
        {"show", supervisor_show},
        {"is_behind", supervisor_is_behind},
        {"footer", supervisor_footer},
        {"drain", supervisor_drain},
        {"signal_name", supervisor_signal_name},
        {"children", supervisor_children},
        {"kill_child", supervisor_kill_child},
        {"adopt_orphans", supervisor_adopt_orphans},
        {"end_descendants", supervisor_end_descendants},
        {"exit_on_stall", supervisor_exit_on_stall},
        {"descriptor_limit", supervisor_descriptor_limit},
        {"wait", supervisor_wait},
        {"watch", supervisor_watch},
        {"unwatch", supervisor_unwatch},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_set_integer(L, "max_ranks", JR_MAX_LOCAL_RANKS);
    jr_set_integer(L, "max_world_size", JR_MAX_RANKS);
    lua_newtable(L);
    for (int number = 1; number < NSIG; number++) {
        if (jr_signal_name(number) != NULL)
            jr_set_integer(L, jr_signal_name(number), number);
    }
    jr_set_integer(L, "INTERRUPT", JR_SIGNAL_INTERRUPT);
    lua_setfield(L, -2, "signals");
    return 1;
}
