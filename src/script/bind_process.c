/* jobrun.internal.c.process: this process, and short-lived children. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/child.h"
#include "os/io.h"
#include "os/machine.h"
#include "os/topology.h"
#include "rank/self.h"
#include "script/bindings.h"

static _Noreturn void work_in_child(lua_State *L, int result)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    lua_settop(L, 1);
    bool is_sound = lua_pcall(L, 0, 1, 0) == LUA_OK;
    size_t length = 0;
    const char *text = lua_tolstring(L, -1, &length);
    _exit(jr_write_all(result, text, length) && is_sound ? 0 : 1);
}

static bool push_file(lua_State *L, int fd)
{
    off_t length = lseek(fd, 0, SEEK_END);
    if (length < 0)
        return false;
    luaL_Buffer text;
    bool is_whole =
        pread(fd, luaL_buffinitsize(L, &text, (size_t)length), (size_t)length, 0) == length;
    luaL_pushresultsize(&text, is_whole ? (size_t)length : 0);
    return is_whole;
}

/* The result goes through a file, since a pipe would stay open in whatever the child starts. */
static int process_in_child(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    double seconds = luaL_checknumber(L, 2);
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL);
    int result = memfd_create("jobrun-result", MFD_CLOEXEC);
    pid_t child = result >= 0 ? fork() : -1;
    if (child == 0) {
        signal(SIGALRM, SIG_DFL);
        alarm(seconds < 1e9 ? (unsigned)seconds + 1 : 0);
        work_in_child(L, result);
    }
    const char *problem = child < 0 ? strerror(errno) : NULL;
    int status = 0;
    while (problem == NULL && waitpid(child, &status, 0) < 0)
        problem = errno == EINTR ? NULL : strerror(errno);
    if (problem == NULL && WIFSIGNALED(status))
        problem = WTERMSIG(status) == SIGALRM ? "it took too long" : strsignal(WTERMSIG(status));
    if (problem == NULL && !push_file(L, result))
        problem = "its answer could not be read";
    close(result);
    if (problem != NULL)
        lua_pushstring(L, problem);
    lua_pushboolean(L, problem == NULL && status == 0);
    lua_insert(L, -2);
    return 2;
}

struct child_handle {
    const struct jr_handle_type *type;
    bool is_open;
    struct jr_child child;
};

static const struct jr_handle_type child_type = {"jobrun.child", sizeof(struct child_handle)};

static const char **check_words(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    size_t count = lua_rawlen(L, 1);
    luaL_argcheck(L, count > 0, 1, "no program");
    const char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, 1, (lua_Integer)i + 1) == LUA_TSTRING, 1,
                      "a word is not a string");
        words[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    words[count] = NULL;
    return words;
}

static int return_piped_child(lua_State *L, const char *const *words)
{
    struct jr_piped_child child;
    errno = jr_child_start_piped(&child, words);
    if (errno != 0)
        return luaL_fileresult(L, 0, NULL);
    lua_newtable(L);
    jr_set_integer(L, "pid", child.pid);
    jr_set_integer(L, "stdin", child.pipes[STDIN_FILENO]);
    jr_set_integer(L, "stdout", child.pipes[STDOUT_FILENO]);
    jr_set_integer(L, "stderr", child.pipes[STDERR_FILENO]);
    return 1;
}

static int process_start(lua_State *L)
{
    return return_piped_child(L, check_words(L));
}

static int process_fork(lua_State *L)
{
    fflush(NULL);
    return return_piped_child(L, NULL);
}

static int process_rename(lua_State *L)
{
    prctl(PR_SET_NAME, jr_check_c_string(L, 1));
    return 0;
}

static int process_spawn(lua_State *L)
{
    const char **words = check_words(L);
    struct child_handle *handle = jr_push_handle(L, &child_type);
    int cause = jr_child_start(&handle->child, words);
    handle->is_open = cause == 0;
    if (handle->is_open)
        return 1;
    jr_child_close(&handle->child);
    errno = cause;
    return luaL_fileresult(L, 0, NULL);
}

static void push_pending(lua_State *L, const struct jr_child *child, int stream)
{
    size_t length = jr_child_pending(child, stream);
    luaL_Buffer text;
    char *bytes = luaL_buffinitsize(L, &text, length);
    ssize_t got = length > 0 ? read(child->streams[stream], bytes, length) : 0;
    luaL_pushresultsize(&text, got > 0 ? (size_t)got : 0);
}

/* Lua's own hook for an interrupt doesn't reach into a coroutine. */
static void raise_if_interrupted(lua_State *L)
{
    struct jr_error reason;
    bool may_be_cut_short = jr_self.control != NULL && !jr_self.cell->closing;
    if (may_be_cut_short && jr_self.control->interrupted && jr_self_must_leave(&reason))
        luaL_error(L, "%s", reason.text);
}

static int child_read(lua_State *L)
{
    struct child_handle *handle = jr_check_handle(L, 1, &child_type);
    luaL_argcheck(L, handle->is_open, 1, "it is closed");
    struct jr_child *child = &handle->child;
    /* In slices, since the interrupt may arrive just before one. */
    if (!jr_child_wait(child, 100))
        return luaL_error(L, "cannot wait for the program: %s", strerror(errno));
    raise_if_interrupted(L);
    push_pending(L, child, 0);
    push_pending(L, child, 1);
    if (child->pid != 0)
        return 2;
    lua_newtable(L);
    if (WIFSIGNALED(child->wait_status)) {
        jr_set_integer(L, "signal", WTERMSIG(child->wait_status));
        jr_set_integer(L, "code", 128 + WTERMSIG(child->wait_status));
    } else {
        jr_set_integer(L, "code", WEXITSTATUS(child->wait_status));
    }
    return 3;
}

static int child_close(lua_State *L)
{
    struct child_handle *handle = jr_check_handle(L, 1, &child_type);
    if (handle->is_open)
        jr_child_close(&handle->child);
    handle->is_open = false;
    return 0;
}

static int process_abort(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    luaL_argcheck(L, pid > 1, 1, "no single process");
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    kill(pid, SIGABRT);
    kill(pid, SIGCONT);
    return 0;
}

static int process_signal(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    luaL_argcheck(L, pid > 1, 1, "no single process");
    kill(pid, (int)luaL_checkinteger(L, 2));
    return 0;
}

static int process_user(lua_State *L)
{
    lua_pushinteger(L, geteuid());
    return 1;
}

static int process_parent(lua_State *L)
{
    lua_pushinteger(L, getppid());
    return 1;
}

static int process_cpus(lua_State *L)
{
    cpu_set_t set;
    lua_newtable(L);
    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return 1;
    for (int cpu = 0, count = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &set)) {
            lua_pushinteger(L, cpu);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int process_bind(lua_State *L)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int index = 1; index <= lua_gettop(L); index++)
        CPU_SET(luaL_checkinteger(L, index), &set);
    return luaL_fileresult(L, sched_setaffinity(0, sizeof set, &set) == 0, NULL);
}

static void add_line(const char *kind, const char *name, const char *cpus, void *context)
{
    luaL_Buffer *lines = context;
    lua_pushfstring(lines->L, "%s %s %s\n", kind, name, cpus);
    luaL_addvalue(lines);
}

static int process_topology(lua_State *L)
{
    struct jr_error err;
    luaL_Buffer lines;
    luaL_buffinit(L, &lines);
    bool is_read = jr_topology_visit(add_line, &lines, &err);
    luaL_pushresult(&lines);
    return is_read ? 1 : jr_return_failure(L, &err);
}

static int process_limit_cores(lua_State *L)
{
    jr_limit_usable_cores((int)luaL_checkinteger(L, 1));
    return 0;
}

int jr_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"in_child", process_in_child}, {"spawn", process_spawn},
        {"abort", process_abort},       {"cpus", process_cpus},
        {"bind", process_bind},         {"user", process_user},
        {"parent", process_parent},     {"limit_cores", process_limit_cores},
        {"signal", process_signal},     {"topology", process_topology},
        {"start", process_start},       {"fork", process_fork},
        {"rename", process_rename},     {NULL, NULL},
    };
    static const luaL_Reg child_methods[] = {
        {"read", child_read},
        {"close", child_close},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_define_handle(L, &child_type, child_methods);
    luaL_getmetatable(L, child_type.name);
    lua_pushcfunction(L, child_close);
    lua_setfield(L, -2, "__close");
    lua_pop(L, 1);
    return 1;
}
