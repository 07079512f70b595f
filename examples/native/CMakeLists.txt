cmake_minimum_required(VERSION 3.16)
project(line C)
find_package(jobrun 0.1 REQUIRED)

add_library(line MODULE networks/line.c)
target_link_libraries(line PRIVATE jobrun::network)
set_target_properties(line PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/networks)
