# One module for each kind of MPI on this machine: jobrun-mpi-openmpi.so and jobrun-mpi-mpich.so.
set(JOBRUN_MPICC mpicc mpicc.openmpi mpicc.mpich CACHE STRING "MPI compilers to build modules with")

set(mpi_modules "")
foreach(name IN LISTS JOBRUN_MPICC)
  execute_process(COMMAND ${name} -E -dM ${PROJECT_SOURCE_DIR}/src/mpi/module.c -I${PROJECT_SOURCE_DIR}/src
                  RESULT_VARIABLE failed OUTPUT_VARIABLE macros ERROR_QUIET)
  if(macros MATCHES "#define OPEN_MPI ")
    set(module ${PROJECT_BINARY_DIR}/jobrun-mpi-openmpi.so)
  else()
    set(module ${PROJECT_BINARY_DIR}/jobrun-mpi-mpich.so)
  endif()
  if(failed OR module IN_LIST mpi_modules)
    continue()
  endif()
  add_custom_command(
    OUTPUT ${module}
    COMMAND ${name} -O2 -Wall -Wextra -shared -fPIC -I${PROJECT_SOURCE_DIR}/src
            ${PROJECT_SOURCE_DIR}/src/mpi/module.c -o ${module}
    DEPENDS src/mpi/module.c src/mpi/module.h src/tensor/combine_op.h
    VERBATIM)
  list(APPEND mpi_modules ${module})
endforeach()
add_custom_target(mpi_modules ALL DEPENDS ${mpi_modules})
