# What `cmake --install` and CPack deliver. The binary finds the rest relative to itself.
include(CMakePackageConfigHelpers)

add_custom_command(
  OUTPUT jobrun.1 jobrun.schema.json
  COMMAND jobrun generate man >jobrun.1
  COMMAND jobrun generate schema >jobrun.schema.json
  DEPENDS jobrun)
add_custom_target(generated ALL DEPENDS jobrun.1 jobrun.schema.json)
configure_file(packaging/jobrun.pc.in jobrun.pc @ONLY)
write_basic_package_version_file(jobrunConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
add_library(network INTERFACE)
target_include_directories(network INTERFACE $<INSTALL_INTERFACE:include>)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME main)
# pip puts a wheel's scripts and data where a prefix has them.
if(SKBUILD)
  install(TARGETS jobrun DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(CODE "set(CMAKE_INSTALL_PREFIX \"${SKBUILD_DATA_DIR}\")" ALL_COMPONENTS)
else()
  install(TARGETS jobrun DESTINATION bin)
endif()
install(TARGETS network EXPORT package)
install(EXPORT package FILE jobrunConfig.cmake NAMESPACE jobrun:: DESTINATION share/cmake/jobrun)
install(FILES ${PROJECT_BINARY_DIR}/jobrunConfigVersion.cmake DESTINATION share/cmake/jobrun)
install(FILES ${PROJECT_BINARY_DIR}/jobrun.pc DESTINATION share/pkgconfig)
install(FILES include/jobrun.h DESTINATION include)
install(FILES ${mpi_modules} DESTINATION lib/jobrun COMPONENT mpi)
install(DIRECTORY lua DESTINATION share/jobrun)
# For editors and type checkers; ranks get the package from the binary.
install(DIRECTORY python DESTINATION share/jobrun PATTERN __pycache__ EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/jobrun.schema.json DESTINATION share/jobrun)
install(FILES ${PROJECT_BINARY_DIR}/jobrun.1 DESTINATION share/man/man1)
install(FILES packaging/jobrun.bash RENAME jobrun DESTINATION share/bash-completion/completions)
# Debian's zsh looks in the first under /usr, and in the second under /usr/local.
install(FILES packaging/_jobrun DESTINATION share/zsh/vendor-completions)
install(FILES packaging/_jobrun DESTINATION share/zsh/site-functions)
install(FILES README.md CONTRIBUTING.md LICENSE NOTICES.md DESTINATION share/doc/jobrun)
install(DIRECTORY configs docs examples DESTINATION share/doc/jobrun PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE)
foreach(package IN LISTS static_packages)
  install(FILES /usr/share/doc/${package}/copyright RENAME ${package} DESTINATION share/doc/jobrun/licenses OPTIONAL)
endforeach()

set(CPACK_PACKAGE_CONTACT "The jobrun maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "launcher for training jobs on many ranks")
set(CPACK_PACKAGE_DESCRIPTION "jobrun reads a job's description, starts or joins its ranks, and supervises them.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The MPI modules are a package of their own, so that jobrun doesn't depend on MPI.
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_MAIN_PACKAGE_NAME jobrun)
set(CPACK_DEBIAN_MAIN_PACKAGE_RECOMMENDS "libopenblas0-pthread | libopenblas0")
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS "dataset-fashion-mnist, jobrun-mpi")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "jobrun (= ${PROJECT_VERSION})")
if(JOBRUN_STATIC)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME jobrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
else()
  set(CPACK_GENERATOR DEB)
endif()
include(CPack)
