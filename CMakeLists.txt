cmake_minimum_required(VERSION 3.18)
project(opserve LANGUAGES CXX)

set(oldest_GNU 11)
set(oldest_Clang 15)
set(oldest ${oldest_${CMAKE_CXX_COMPILER_ID}})
if(oldest AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
  # The leading space keeps CMake from wrapping the line.
  message(FATAL_ERROR " opserve needs GCC ${oldest_GNU} or Clang ${oldest_Clang} or newer, and ${CMAKE_CXX_COMPILER}"
    " is version ${CMAKE_CXX_COMPILER_VERSION}; set CXX to another compiler")
endif()

option(OPSERVE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(native ${PROJECT_SOURCE_DIR}/engine/backends/cpu/native)
include_directories(${native})

if(OPSERVE_SANITIZE)
  add_compile_options(-Og -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  # Inline checks, and checks of scopes, triple the time to compile the unrolled loops.
  add_compile_options(--param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-address-use-after-scope)
  add_link_options(-fsanitize=address,undefined)
endif()

# OPSERVE_ISAS names the instruction sets to build, with spaces between them, or is `all`. That is the default for a
# wheel. An editable install stays on this machine, so it builds the best that this CPU has.
string(REPLACE " " ";" isas "$ENV{OPSERVE_ISAS}")
if(NOT isas AND SKBUILD_STATE STREQUAL "editable" AND NOT CMAKE_CROSSCOMPILING)
  try_run(probe_status probe_builds ${PROJECT_BINARY_DIR}/probe
    SOURCES ${native}/probe/best_set.cpp ${native}/instruction_sets.cpp
    LINK_LIBRARIES ${CMAKE_DL_LIBS} RUN_OUTPUT_VARIABLE isas)
endif()
if(NOT isas)
  set(isas all)
endif()

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS ${native}/*.cpp)
nanobind_add_module(_native NOMINSIZE STABLE_ABI ${runtime_sources})
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    # As one file, nanobind's own library reads Python's headers once and not twelve times.
    set_target_properties(${library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${library} PRIVATE -O1)
  endif()
endforeach()
target_compile_options(_native PRIVATE -Wall -Wextra)
target_link_libraries(_native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _native LIBRARY DESTINATION engine)

nanobind_add_module(_json_numbers NOMINSIZE STABLE_ABI service/wire/json_numbers.cpp)
target_compile_options(_json_numbers PRIVATE -Wall -Wextra)
install(TARGETS _json_numbers LIBRARY DESTINATION service/wire)

# All kernels are built once per instruction set, each time into a library of their own. In one
# shared library the linker could hand an AVX-512 copy of some inline function to baseline code.
file(GLOB kernel_sources CONFIGURE_DEPENDS ${native}/kernels/*/*.cpp)
file(GLOB product_sources CONFIGURE_DEPENDS ${native}/kernels/products/*.cpp)
# These are the kernels that gain from an instruction for dot products.
set(multiplying_sources ${product_sources} ${native}/kernels/statistics/byte_statistics.cpp)
# These compute in F16, so only the sets that can do so have them.
file(GLOB f16_sources CONFIGURE_DEPENDS ${native}/kernels/*/*_f16.cpp)
list(REMOVE_ITEM kernel_sources ${multiplying_sources} ${f16_sources})

# Each folder is compiled as one file, since its files instantiate the same templates. So their private names must differ.
foreach(source ${kernel_sources})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

# At -O3 GCC peels the vector loops of this file into three times the code.
set_source_files_properties(${native}/kernels/reductions/reduce_integers.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-O2;-fvect-cost-model=dynamic>" SKIP_PRECOMPILE_HEADERS ON)

# A curve is a long chain, and x86 looks too few instructions ahead to overlap four of them unless they are interleaved.
set_source_files_properties(${native}/kernels/pointwise/activation.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>" SKIP_PRECOMPILE_HEADERS ON)

function(compile_for target header)
  target_compile_definitions(${target} PRIVATE OPSERVE_SIMD_HEADER="simd/${header}")
  # No implicit fused multiply-add: it would round differently from one CPU to the next.
  target_compile_options(${target} PRIVATE
    -fPIC -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno -flax-vector-conversions ${ARGN})
  target_precompile_headers(${target} PRIVATE ${native}/kernels/common/kernel.hpp)
endfunction()

# An instruction set that only adds ways to multiply takes all other kernels from the one that it extends.
function(extend_kernels isa base header)
  if(NOT isa IN_LIST isas AND NOT "all" IN_LIST isas)
    return()
  endif()
  add_library(kernels-${isa} MODULE ${multiplying_sources} $<TARGET_OBJECTS:common-${base}>)
  compile_for(kernels-${isa} ${header} ${ARGN})
  install(TARGETS kernels-${isa} LIBRARY DESTINATION engine)
endfunction()

function(add_kernels isa header)
  add_library(common-${isa} OBJECT EXCLUDE_FROM_ALL ${kernel_sources})
  set_target_properties(common-${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  compile_for(common-${isa} ${header} ${ARGN})
  extend_kernels(${isa} ${isa} ${header} ${ARGN})
endfunction()

add_kernels(baseline baseline.hpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 avx2.hpp -mavx2 -mfma -mf16c -mtune=skylake)
  # GCC 12 warns that its own intrinsics use uninitialized values.
  set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c -mprfchw
    -mtune=skylake-avx512 -mprefer-vector-width=512
    $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_kernels(avx512 avx512.hpp ${avx512})
  extend_kernels(avx512-vnni avx512 avx512.hpp ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Scheduling before registers are allocated hoists so many loads that a tile's sums spill.
  set_source_files_properties(${product_sources} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_kernels(neon neon.hpp -march=armv8-a)
  extend_kernels(neon-dotprod neon neon.hpp -march=armv8.2-a+dotprod+fp16)
  extend_kernels(neon-i8mm neon neon.hpp -march=armv8.2-a+dotprod+fp16+i8mm)
  foreach(library kernels-neon-dotprod kernels-neon-i8mm)
    if(TARGET ${library})
      target_sources(${library} PRIVATE ${f16_sources})
    endif()
  endforeach()
endif()
