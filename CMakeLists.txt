cmake_minimum_required(VERSION 3.16)
project(jobrun VERSION 0.2.0 LANGUAGES C)

option(JOBRUN_WERROR "Treat warnings as errors" OFF)
option(JOBRUN_STATIC "Link every library but the C library statically" OFF)
option(JOBRUN_SANITIZE "Build with ASan and UBSan" OFF)
option(JOBRUN_FUZZ "Build the fuzzer in place of the program; needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Finds a library, or notes its package, so that one message names all that are missing.
set(missing "")
macro(jobrun_find name package header)
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES lua5.4 lua-5.4 lua54)
  find_library(${name}_LIBRARY NAMES ${ARGN})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    include_directories(SYSTEM ${${name}_INCLUDE_DIR})
    if(${name}_LIBRARY MATCHES "\\.a$")
      list(APPEND static_packages ${package})
    endif()
  else()
    list(APPEND missing "${name} (Debian: ${package})")
  endif()
endmacro()
if(JOBRUN_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
endif()
# The archive first, as Lua's own interpreter takes it: a call through a shared library costs more.
jobrun_find(Lua liblua5.4-dev lua.h liblua5.4.a lua5.4 lua-5.4 lua54 lua)
jobrun_find(libyaml libyaml-dev yaml.h yaml)
jobrun_find(jansson libjansson-dev jansson.h jansson)
jobrun_find(zlib zlib1g-dev zlib.h z)
jobrun_find(libsodium libsodium-dev sodium.h sodium)
# It is loaded only where ranks are bound.
find_path(hwloc_INCLUDE_DIR hwloc.h)
if(hwloc_INCLUDE_DIR)
  include_directories(SYSTEM ${hwloc_INCLUDE_DIR})
else()
  list(APPEND missing "hwloc 2 (Debian: libhwloc-dev)")
endif()
if(Lua_INCLUDE_DIR)
  file(STRINGS ${Lua_INCLUDE_DIR}/lua.h is_lua_54 REGEX "LUA_VERSION_NUM[ \t]+504")
  if(NOT is_lua_54)
    list(APPEND missing "Lua 5.4, which ${Lua_INCLUDE_DIR}/lua.h is not (Debian: liblua5.4-dev)")
    unset(Lua_INCLUDE_DIR CACHE)
    unset(Lua_LIBRARY CACHE)
  endif()
endif()
if(missing)
  list(JOIN missing "\n  " missing)
  message(FATAL_ERROR "Install the development files of:\n  ${missing}")
endif()

include_directories(src include)
add_compile_definitions(_GNU_SOURCE JR_VERSION="${PROJECT_VERSION}")
# No fused multiply-adds: every instruction set must give the same bits.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd -fno-plt)
add_compile_options($<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
# Bound once, and not again in each forked rank.
add_link_options(-Wl,-z,now -Wl,--build-id)
if(JOBRUN_WERROR)
  add_compile_options(-Werror)
endif()
if(JOBRUN_SANITIZE OR JOBRUN_FUZZ)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

# The Lua library as bytecode, and the projects that `jobrun init` writes.
add_executable(embed src/script/embed.c)
target_link_libraries(embed PRIVATE ${Lua_LIBRARY} m ${CMAKE_DL_LIBS})
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/lua lua/jobrun/*.lua lua/networks/*.lua)
foreach(file IN ITEMS starter/base.yaml starter/config.lua starter/networks/quadrant.lua
                      starter_python/base.yaml starter_python/config.lua starter_python/networks/regression.py)
  list(APPEND lua_files ../examples/${file})
endforeach()
list(TRANSFORM lua_files PREPEND ${PROJECT_SOURCE_DIR}/lua/ OUTPUT_VARIABLE lua_paths)
add_custom_command(
  OUTPUT library.c
  COMMAND embed library.c ${PROJECT_SOURCE_DIR}/lua ${lua_files}
  DEPENDS embed ${lua_paths}
  VERBATIM)

set(vector_sources src/tensor/cpu/combine.c src/tensor/cpu/kernels.c)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} src/*.c)
list(REMOVE_ITEM sources src/script/embed.c src/mpi/module.c ${vector_sources})
if(JOBRUN_FUZZ)
  list(TRANSFORM sources REPLACE "^src/main.c$" tests/fuzz/fuzzer.c)
endif()
add_executable(jobrun ${sources} library.c)
if(JOBRUN_FUZZ)
  target_compile_definitions(jobrun PRIVATE FUZZ_TARGETS="${PROJECT_SOURCE_DIR}/tests/fuzz/targets.lua")
  target_compile_options(jobrun PRIVATE -fsanitize=fuzzer)
  target_link_options(jobrun PRIVATE -fsanitize=fuzzer)
endif()
if(Lua_LIBRARY MATCHES "\\.a$")
  # All of Lua, and visible, for C modules.
  target_link_libraries(jobrun PRIVATE -Wl,--whole-archive ${Lua_LIBRARY} -Wl,--no-whole-archive)
  set_target_properties(jobrun PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET hidden)
else()
  target_link_libraries(jobrun PRIVATE ${Lua_LIBRARY})
endif()
target_link_libraries(jobrun PRIVATE ${libyaml_LIBRARY} ${jansson_LIBRARY} ${zlib_LIBRARY} ${libsodium_LIBRARY}
                                     m pthread ${CMAKE_DL_LIBS})

# The GPU's kernels are in the binary as text.
file(GLOB kernel_texts src/cuda/kernels.cu src/cuda/workspace.h src/tensor/*.h)
set_source_files_properties(src/cuda/compile.c PROPERTIES OBJECT_DEPENDS "${kernel_texts}"
                            COMPILE_DEFINITIONS JR_SOURCE_DIR="${PROJECT_SOURCE_DIR}/src")

# The Python package is in it as a zip archive, which Python can import from.
file(GLOB python_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/python python/*/*.py python/jobrun/py.typed)
list(TRANSFORM python_files PREPEND ${PROJECT_SOURCE_DIR}/python/ OUTPUT_VARIABLE python_paths)
set(python_archive ${PROJECT_BINARY_DIR}/python.zip)
add_custom_command(
  OUTPUT ${python_archive}
  COMMAND ${CMAKE_COMMAND} -E tar cf ${python_archive} --format=zip --mtime=2000-01-01 ${python_files}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/python
  DEPENDS ${python_paths}
  VERBATIM)
target_sources(jobrun PRIVATE ${python_archive})
set_source_files_properties(src/script/bind_python.c PROPERTIES OBJECT_DEPENDS ${python_archive}
                            COMPILE_DEFINITIONS JR_PYTHON_ARCHIVE="${python_archive}")

include(cmake/mpi.cmake)

# The CPU's loops, once for each instruction set that tensor/cpu/device.c can choose.
function(jobrun_add_isa name)
  add_library(isa_${name} OBJECT ${vector_sources})
  target_compile_definitions(isa_${name} PRIVATE JR_ISA=${name})
  target_compile_options(isa_${name} PRIVATE ${ARGN})
  target_link_libraries(jobrun PRIVATE isa_${name})
endfunction()
jobrun_add_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  jobrun_add_isa(avx2 -mavx2 -mf16c)
  jobrun_add_isa(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c)
endif()

if(NOT JOBRUN_FUZZ AND NOT CMAKE_CROSSCOMPILING)
  include(cmake/install.cmake)
endif()

enable_testing()
add_test(NAME suite COMMAND ${PROJECT_SOURCE_DIR}/scripts/pytest WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(suite PROPERTIES ENVIRONMENT JOBRUN=$<TARGET_FILE:jobrun>)
