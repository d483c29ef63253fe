# Builds the examples against an installed Ferry, and the C++ one also for CUDA if there is a compiler for that.
#
#   cmake -S examples/languages -B build/languages -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/languages
cmake_minimum_required(VERSION 3.18)
project(heat C CXX Fortran)
set(CMAKE_CXX_STANDARD 17)
find_package(Ferry 1 REQUIRED)

add_executable(heat-c heat.c)
target_link_libraries(heat-c Ferry::ferry m)

add_executable(heat-cpp heat.cpp)
target_link_libraries(heat-cpp Ferry::ferry)

add_executable(heat-fortran heat.f90)
target_link_libraries(heat-fortran Ferry::fortran)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  configure_file(heat.cpp heat.cu COPYONLY)
  add_executable(heat-cuda ${CMAKE_CURRENT_BINARY_DIR}/heat.cu)
  target_compile_features(heat-cuda PRIVATE cuda_std_17)
  target_link_libraries(heat-cuda Ferry::ferry)
endif()
