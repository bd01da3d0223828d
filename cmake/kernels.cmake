# A unit is one C++ source of kernels, compiled once for each instruction set that it names and
# that the target processor family has. device/native/isa.cpp tests for the same features.

set(flags_portable "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(family_isas portable aesni avx2 vaes256 avx512 vaes512)
  set(flags_aesni -msse4.1 -maes -mpclmul)
  set(flags_avx2 -mavx2 -mfma -mbmi2)
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  set(flags_vaes256 ${flags_avx2} ${flags_aesni} -mvaes -mvpclmulqdq)
  set(flags_vaes512 ${flags_avx512} ${flags_aesni} -mvaes -mvpclmulqdq)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(family_isas portable neon armaes)
  set(flags_armaes -march=armv8-a+crypto)
else()
  set(family_isas portable)
endif()

# modulon_unit(NAME SOURCE ISA...): the source sees ISA_AVX2, ISA_NEON and so on.
macro(modulon_unit name source)
  foreach(isa ${ARGN})
    if(isa IN_LIST family_isas)
      string(TOUPPER ${isa} upper)
      add_library(${name}_${isa} OBJECT ${package}/${source})
      target_include_directories(${name}_${isa} PRIVATE ${package})
      target_compile_definitions(${name}_${isa} PRIVATE ISA_${upper} KERNEL_TABLE=${name}_${isa})
      target_compile_options(${name}_${isa} PRIVATE
        ${flags_${isa}} -Wall -Wextra -Wno-psabi -fno-exceptions -ffp-contract=off)
      list(APPEND unit_objects $<TARGET_OBJECTS:${name}_${isa}>)
      string(APPEND unit_list "UNIT(${name}, ${isa})\n")
    endif()
  endforeach()
endmacro()

function(modulon_write_unit_list)
  file(CONFIGURE OUTPUT units.inc CONTENT "${unit_list}")
endfunction()
