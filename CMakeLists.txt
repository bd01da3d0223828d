cmake_minimum_required(VERSION 3.18)
project(modulon LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
option(MODULON_RUNNER "Build the kernel runner for emulators, not the Python extension" OFF)

set(package ${PROJECT_SOURCE_DIR}/src/modulon)
include(cmake/kernels.cmake)

modulon_unit(memory device/native/memory.cpp portable)
modulon_unit(range field/kernels/range.cpp portable avx2 avx512 neon)
modulon_unit(rns_crt rns/kernels/crt.cpp portable avx2 avx512 neon)
modulon_unit(rns_elementwise rns/kernels/elementwise.cpp portable avx2 avx512 neon)
modulon_unit(rns_gemm rns/kernels/gemm.cpp portable avx2 avx512 neon)
modulon_unit(rns_floats rns/kernels/floats.cpp portable)
modulon_unit(rns_machine rns/kernels/machine.cpp portable avx2 avx512 neon)
modulon_unit(ntt ntt/kernels/transform.cpp portable avx2 avx512 neon)
modulon_unit(ntt_elementwise ntt/kernels/elementwise.cpp portable avx2 avx512 neon)
modulon_unit(hashes hashes/kernels/sponge.cpp portable avx2 avx512 neon)
modulon_unit(aes aes/kernels/modes.cpp portable aesni vaes256 vaes512 armaes)
modulon_unit(cmf cmf/walks/kernels/products.cpp portable avx2 neon)
modulon_unit(cmf_floats cmf/floats/kernels/walk.cpp portable avx2 avx512 neon)

modulon_write_unit_list()
find_package(Threads REQUIRED)
set(runtime ${package}/device/native/isa.cpp ${package}/device/native/units.cpp)

if(MODULON_RUNNER)
  add_executable(runner tests/emulation/runner.cpp ${runtime} ${unit_objects})
  target_include_directories(runner PRIVATE ${package} ${PROJECT_BINARY_DIR})
else()
  find_package(Python 3.11 REQUIRED
    COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native STABLE_ABI
    ${package}/device/native/module.cpp ${package}/device/native/threads.cpp
    ${runtime} ${unit_objects})
  target_include_directories(_native PRIVATE ${package} ${PROJECT_BINARY_DIR})
  target_link_libraries(_native PRIVATE Threads::Threads)
  install(TARGETS _native LIBRARY DESTINATION modulon)
endif()
