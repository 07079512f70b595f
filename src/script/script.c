#include "script/script.h"

#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "script/bindings.h"
#include "script/library.h"

#define START_UP_KIB 1500

static const luaL_Reg c_modules[] = {
    {"jobrun.internal.c.control", jr_open_control},
    {"jobrun.internal.c.comm", jr_open_comm},
    {"jobrun.internal.c.cuda", jr_open_cuda},
    {"jobrun.internal.c.json", jr_open_json},
    {"jobrun.internal.c.local_ranks", jr_open_local_ranks},
    {"jobrun.internal.c.net", jr_open_net},
    {"jobrun.internal.c.network", jr_open_network},
    {"jobrun.internal.c.process", jr_open_process},
    {"jobrun.internal.c.python", jr_open_python},
    {"jobrun.internal.c.rank", jr_open_rank},
    {"jobrun.internal.c.raw", jr_open_raw},
    {"jobrun.internal.c.sandbox", jr_open_sandbox},
    {"jobrun.internal.c.supervisor", jr_open_supervisor},
    {"jobrun.internal.c.system", jr_open_system},
    {"jobrun.internal.c.yaml", jr_open_yaml},
    {"jobrun.tensor", jr_open_tensor},
    {NULL, NULL},
};

/* An entry of package.searchers. */
static int search_library(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    for (const struct jr_module *module = jr_library; module->name != NULL; module++) {
        if (strcmp(module->name, name) == 0) {
            if (luaL_loadbufferx(L, (const char *)module->code, module->length, name, "b") !=
                LUA_OK)
                return lua_error(L);
            return 1;
        }
    }
    lua_pushfstring(L, "no built-in module '%s'", name);
    return 1;
}

void jr_install_modules(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(L, c_modules, 0);
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "searchers");
    /* Second, after the preloaded ones. */
    for (lua_Integer i = luaL_len(L, -1); i >= 2; i--) {
        lua_geti(L, -1, i);
        lua_seti(L, -2, i + 1);
    }
    lua_pushcfunction(L, search_library);
    lua_seti(L, -2, 2);
    lua_pop(L, 3);
}

static int run_main(lua_State *L)
{
    char **argv = lua_touserdata(L, 1);
    luaL_openlibs(L);
    jr_install_modules(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "jobrun.internal.cli.main");
    lua_call(L, 1, 1);
    lua_newtable(L);
    for (int i = 1; argv[i] != NULL; i++) {
        lua_pushstring(L, argv[i]);
        lua_seti(L, -2, i);
    }
    lua_call(L, 1, 1);
    return 1;
}

static int add_traceback(lua_State *L)
{
    luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
    return 1;
}

static void do_nothing(int number)
{
    (void)number;
}

int jr_script_main(int argc, char **argv)
{
    /* Never closed: the process ends sooner without it. Static, so that leak checkers can see it.
     */
    static lua_State *volatile state;
    lua_State *L = state = luaL_newstate();
    if (state == NULL || argc < 1) {
        fputs("jobrun: cannot start Lua\n", stderr);
        return 1;
    }
    /* A credit, so that nothing is collected during start-up, where that would dirty shared pages.
     */
    lua_gc(L, LUA_GCSTEP, -START_UP_KIB);
    /* A write past `ulimit -f` then fails with a message. Unlike SIG_IGN, programs don't inherit
     * this. */
    signal(SIGXFSZ, do_nothing);
    lua_pushcfunction(L, add_traceback);
    lua_pushcfunction(L, run_main);
    lua_pushlightuserdata(L, argv);
    if (lua_pcall(L, 1, 1, 1) != LUA_OK) {
        fprintf(stderr, "jobrun: internal error: %s\n", lua_tostring(L, -1));
        return 1;
    }
    return (int)lua_tointeger(L, -1);
}
