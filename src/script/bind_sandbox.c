/* jobrun.internal.c.sandbox: resumes a coroutine on a budget of steps, memory and time. */
#include <stdbool.h>
#include <time.h>

#include "script/bindings.h"

#define STEPS_PER_CHECK 100

static struct {
    lua_Integer steps, bytes;
    double seconds;
    clock_t checked_at;
    lua_Alloc allocate;
    void *allocator_state;
} budget;

static void charge_steps(lua_State *L, lua_Debug *frame)
{
    (void)frame;
    budget.steps -= STEPS_PER_CHECK;
    /* One step can be slow, as when it compares long strings. Processor time ignores a busy
     * machine. */
    clock_t now = clock();
    budget.seconds -=
        budget.checked_at != 0 ? (double)(now - budget.checked_at) / CLOCKS_PER_SEC : 0;
    budget.checked_at = now;
    if (budget.seconds < 0)
        budget.steps = -1;
    if (budget.steps < 0)
        luaL_error(L, "out of steps");
}

/* Freeing earns nothing back, so this bounds the copying as well as the size. */
static void *charge_bytes(void *state, void *block, size_t old_size, size_t new_size)
{
    size_t had = block != NULL ? old_size : 0;
    if (new_size > had) {
        budget.bytes = budget.bytes < 0 || new_size - had > (size_t)budget.bytes
                           ? -1
                           : budget.bytes - (lua_Integer)(new_size - had);
        if (budget.bytes < 0)
            return NULL;
    }
    return budget.allocate(state, block, old_size, new_size);
}

static int sandbox_resume(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TTHREAD);
    lua_State *thread = lua_tothread(L, 2);
    budget.steps = jr_integer_field(L, 1, "steps");
    budget.bytes = jr_integer_field(L, 1, "bytes");
    budget.seconds = jr_number_field(L, 1, "seconds");
    budget.checked_at = 0;
    lua_settop(L, 3);
    lua_xmove(L, thread, 1);

    lua_sethook(thread, charge_steps, LUA_MASKCOUNT, STEPS_PER_CHECK);
    budget.allocate = lua_getallocf(L, &budget.allocator_state);
    lua_setallocf(L, charge_bytes, budget.allocator_state);
    int results = 0;
    int status = lua_resume(thread, L, 1, &results);
    lua_setallocf(L, budget.allocate, budget.allocator_state);

    lua_pushinteger(L, budget.steps);
    lua_setfield(L, 1, "steps");
    lua_pushinteger(L, budget.bytes);
    lua_setfield(L, 1, "bytes");
    lua_pushnumber(L, budget.seconds);
    lua_setfield(L, 1, "seconds");
    bool failed = status != LUA_OK && status != LUA_YIELD;
    results = failed ? 1 : results;
    luaL_checkstack(L, results + 1, "too many results");
    lua_pushboolean(L, !failed);
    lua_xmove(thread, L, results);
    return results + 1;
}

int jr_open_sandbox(lua_State *L)
{
    static const luaL_Reg functions[] = {{"resume", sandbox_resume}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
