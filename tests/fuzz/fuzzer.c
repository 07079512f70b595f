/* libFuzzer's entry. The readers are mostly Lua, so Lua's lines count as coverage too. */
#include <lualib.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "script/bindings.h"

__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t lines_run[1 << 16];
static lua_State *state;

__attribute__((no_sanitize("coverage"))) static void count_line(lua_State *L, lua_Debug *frame)
{
    lua_getinfo(L, "S", frame);
    lines_run[(frame->srclen * 8191 + (size_t)frame->linedefined * 257 +
               (size_t)frame->currentline) %
              sizeof lines_run]++;
}

static void check(int status)
{
    if (status != LUA_OK) {
        fprintf(stderr, "%s\n", lua_tostring(state, -1));
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (state == NULL) {
        state = luaL_newstate();
        luaL_openlibs(state);
        jr_install_modules(state);
        check(luaL_dofile(state, FUZZ_TARGETS));
        lua_sethook(state, count_line, LUA_MASKLINE, 0);
    }
    lua_pushvalue(state, -1);
    lua_pushlstring(state, (const char *)bytes, length);
    check(lua_pcall(state, 1, 0, 0));
    return 0;
}
