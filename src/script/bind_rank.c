/* jobrun.internal.c.rank: a rank's dealings with its supervisor. */
#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "comm/values.h"
#include "os/clock.h"
#include "os/machine.h"
#include "os/signals.h"
#include "rank/self.h"
#include "script/bindings.h"
#include "script/stack.h"
#include "supervisor/stream.h"
#include "tensor/cpu/blas.h"

/* Room for __close handlers before a hook that caught the interrupt gets it again. */
#define INSTRUCTIONS_BETWEEN_INTERRUPTS 100000

static lua_State *interruptible;
static bool is_uninterrupted;

static struct jr_control *control_of_rank(lua_State *L)
{
    if (jr_self.control == NULL)
        jr_raise(L, &(struct jr_error){"this works only on a rank"});
    return jr_self.control;
}

static void raise_interrupt(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    struct jr_error reason;
    if (interruptible == NULL || is_uninterrupted || !jr_self_must_leave(&reason))
        return;
    lua_sethook(L, raise_interrupt, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_INTERRUPTS);
    luaL_error(L, "%s", reason.text);
}

/* lua_sethook is the one call that Lua allows in a signal handler. */
static void arm_interrupt(void)
{
    if (interruptible != NULL)
        lua_sethook(interruptible, raise_interrupt, LUA_MASKCOUNT, 1);
}

static lua_State *main_thread;

static void locate_call(struct jr_error *text)
{
    lua_Debug frame;
    for (int level = 0; lua_getstack(main_thread, level, &frame); level++) {
        lua_getinfo(main_thread, "Sl", &frame);
        if (jr_is_users(&frame)) {
            jr_error_append(text, "%s:%d: ", frame.short_src, frame.currentline);
            return;
        }
    }
}

static int rank_start(lua_State *L)
{
    const struct jr_control *control = control_of_rank(L);
    jr_self.timeout = luaL_checknumber(L, 1);
    jr_self.stop_signal = (int)luaL_checkinteger(L, 2);
    jr_self.has_own_core = control->size <= jr_usable_cores();
    jr_blas_set_threads(jr_usable_cores() / control->size);
    main_thread = L;
    jr_self.locate = locate_call;
    jr_stack_serve(L);
    jr_self_take_signals(arm_interrupt);
    return 0;
}

/* Like xpcall(f, handler), but the supervisor can cut it short. No Lua runs between its end and the
 * point where interrupts stop, so none can escape. If the handler returns false, `f` has ended
 * well. */
static int rank_call_interruptibly(lua_State *L)
{
    struct jr_control *control = control_of_rank(L);
    lua_settop(L, 2);
    lua_pushvalue(L, 1);
    interruptible = L;
    if (control->interrupted)
        arm_interrupt();
    int status = lua_pcall(L, 0, 0, 2);
    interruptible = NULL;
    bool ended_well = status == LUA_OK || (lua_isboolean(L, -1) && !lua_toboolean(L, -1));
    jr_self_begin_closing(!ended_well || jr_self.was_interrupted);
    if (lua_gethook(L) == raise_interrupt)
        lua_sethook(L, NULL, 0, 0);
    lua_pushboolean(L, ended_well);
    lua_insert(L, 3);
    return lua_gettop(L) - 2;
}

/* An interrupt that comes meanwhile is raised afterwards. */
static int rank_call_uninterrupted(lua_State *L)
{
    bool before = is_uninterrupted;
    is_uninterrupted = true;
    int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    is_uninterrupted = before;
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int rank_interruption(lua_State *L)
{
    const struct jr_control *control = control_of_rank(L);
    struct jr_error reason;
    if (interruptible == NULL || !control->interrupted || !jr_self_must_leave(&reason))
        return 0;
    jr_self.cell->lets_python_unwind = true;
    lua_pushstring(L, reason.text);
    lua_pushboolean(L, control->first_failed != JR_NO_RANK || control->has_failed);
    return 2;
}

static int rank_was_interrupted(lua_State *L)
{
    lua_pushboolean(L, jr_self.was_interrupted || control_of_rank(L)->interrupted);
    return 1;
}

static int rank_report_failure(lua_State *L)
{
    control_of_rank(L);
    int code = (int)luaL_optinteger(L, 2, jr_self_failure_status());
    jr_self_report_failure(luaL_checkstring(L, 1), code);
    lua_pushinteger(L, code);
    return 1;
}

static int rank_log_late_error(lua_State *L)
{
    control_of_rank(L);
    const char *text = luaL_checkstring(L, 1);
    if (!jr_self_is_interrupt(text))
        jr_self_log_error(text, 1);
    return 0;
}

static int rank_report_closing_error(lua_State *L)
{
    control_of_rank(L);
    const char *text = luaL_checkstring(L, 1);
    int code = jr_self_failure_status();
    jr_self_note_closing_error(text);
    if (jr_self.was_let_down) {
        jr_self_log_error(text, code);
    } else {
        jr_self_report_failure(text, code);
    }
    lua_pushinteger(L, code);
    return 1;
}

static int rank_should_stop(lua_State *L)
{
    bool asked;
    struct jr_error err;
    if (!jr_comm_should_stop(jr_check_comm(L, 1), &asked, &err))
        jr_raise(L, &err);
    lua_pushboolean(L, asked);
    return 1;
}

static int rank_note_stack(lua_State *L)
{
    control_of_rank(L);
    jr_stack_note(L);
    return 0;
}

static int rank_set_step(lua_State *L)
{
    control_of_rank(L);
    jr_self.cell->step = luaL_checkinteger(L, 1);
    return 0;
}

static int rank_sleep(lua_State *L)
{
    const struct jr_control *control = control_of_rank(L);
    double deadline = jr_clock() + luaL_checknumber(L, 1);
    for (double left; (left = deadline - jr_clock()) > 0;) {
        struct jr_error reason;
        if (interruptible != NULL && control->interrupted && jr_self_must_leave(&reason))
            jr_raise(L, &reason);
        /* In slices, since the interrupt may arrive just before one. */
        jr_nap(left < 0.5 ? left : 0.5);
    }
    return 0;
}

static int rank_exec(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *path = luaL_checkstring(L, 2);
    size_t count = lua_rawlen(L, 1);
    if (count == 0)
        jr_bad_argument(L, 1, "no program");
    const char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, 1, (lua_Integer)i + 1) == LUA_TSTRING, 1,
                      "a word is not a string");
        words[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    words[count] = NULL;
    jr_signals_unblock_all();
    execv(path, (char *const *)words);
    int cause = errno;
    lua_pushstring(L, strerror(cause));
    lua_pushinteger(L, cause);
    return 2;
}

static int rank_forbids_exec(lua_State *L)
{
    struct statvfs disk;
    lua_pushboolean(L,
                    statvfs(jr_check_c_string(L, 1), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0);
    return 1;
}

static int rank_may_exec(lua_State *L)
{
    lua_pushboolean(L, access(jr_check_c_string(L, 1), X_OK) == 0);
    return 1;
}

int jr_open_rank(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"start", rank_start},
        {"call_interruptibly", rank_call_interruptibly},
        {"call_uninterrupted", rank_call_uninterrupted},
        {"interruption", rank_interruption},
        {"was_interrupted", rank_was_interrupted},
        {"report_failure", rank_report_failure},
        {"log_late_error", rank_log_late_error},
        {"report_closing_error", rank_report_closing_error},
        {"should_stop", rank_should_stop},
        {"note_stack", rank_note_stack},
        {"set_step", rank_set_step},
        {"sleep", rank_sleep},
        {"exec", rank_exec},
        {"forbids_exec", rank_forbids_exec},
        {"may_exec", rank_may_exec},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_set_integer(L, "ENOEXEC", ENOEXEC);
    lua_pushliteral(L, JR_SHOW_MARK);
    lua_setfield(L, -2, "show_mark");
    return 1;
}
