# The tensor library: base to backend. It needs only libc.
if(APPLE)
  set(system_folder src/base/macos)
else()
  set(system_folder src/base/linux)
endif()
file(GLOB base_sources CONFIGURE_DEPENDS src/base/*.c ${system_folder}/*.c)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/tensor/*.c src/quant/*.c src/graph/*.c src/backend/*.c)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/backend/cpu/kernels/*.c)
list(REMOVE_ITEM core_sources ${kernel_sources})

add_library(inlay_core OBJECT ${base_sources} ${core_sources})
target_include_directories(inlay_core PUBLIC src include)
target_link_libraries(inlay_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})
if(APPLE)
  target_compile_definitions(inlay_core PRIVATE st_mtim=st_mtimespec) # POSIX's name, and Apple's.
endif()

# These loops rely on the vectoriser, which older compilers leave off at -O2.
file(GLOB vectorised_sources src/quant/*.c src/runtime/engine/feeds.c)
set_source_files_properties(${vectorised_sources} PROPERTIES COMPILE_OPTIONS -O3)
set_property(SOURCE src/quant/fit.c APPEND PROPERTY COMPILE_OPTIONS -fno-trapping-math)

# The tiles touch only mapped memory, where a sanitizer sees no bounds, and would take minutes to instrument.
if(INLAY_SANITIZE)
  set(tile_sources code_product.c float_tile.c float_series.c)
  list(TRANSFORM tile_sources PREPEND src/backend/cpu/kernels/matmul/)
  set_source_files_properties(${tile_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()

# The kernels are compiled once for each instruction set, and one set is chosen at run time.
macro(add_instruction_set name)
  add_library(kernels_${name} OBJECT ${kernel_sources})
  target_include_directories(kernels_${name} PRIVATE src include)
  target_compile_definitions(kernels_${name} PRIVATE ISA_NAME=${name} ISA_HEADER="backend/cpu/isa/${name}.h")
  # Full debug information on the unrolled tiles would triple their compile time.
  target_compile_options(kernels_${name} PRIVATE -g1 ${ARGN})
  list(APPEND kernel_objects $<TARGET_OBJECTS:kernels_${name}>)
  # clang-tidy reads every command for a file, and one for each architecture is enough.
  if(NOT "${name}" MATCHES "^(avx512|neon)$")
    set_target_properties(kernels_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endmacro()

# A set that adds a few instructions to `parent` borrows from it the files that gain nothing: these, and any named.
# Each ISA(name) that such a file defines becomes the parent's. One that the search misses fails to link.
set(plain_kernels encoder rope rows slots
    attention/attend attention/panel attention/segment attention/store
    convolution/depthwise convolution/groups convolution/window_pool
    matmul/f8_product matmul/pack
    recurrent/convolve recurrent/linear_attention recurrent/scan
    tensors/elements tensors/ending tensors/map tensors/pad tensors/reorder)
function(borrow_kernels name parent)
  get_target_property(sources kernels_${name} SOURCES)
  foreach(kernel ${plain_kernels} ${ARGN})
    set(file ${PROJECT_SOURCE_DIR}/src/backend/cpu/kernels/${kernel}.c)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    # Quantised rows must suit the set's own dot products.
    file(STRINGS ${file} quantising REGEX "write_result|ISA\\(quantise")
    if(quantising AND NOT "quantise" IN_LIST ARGN)
      continue()
    endif()
    list(REMOVE_ITEM sources ${file})
    file(STRINGS ${file} definitions REGEX "^[a-zA-Z].* ISA\\(")
    string(REGEX MATCHALL "ISA\\([a-z_0-9]+\\)" symbols "${definitions}")
    list(TRANSFORM symbols REPLACE "ISA\\((.*)\\)" "${name}_\\1=${parent}_\\1")
    target_compile_definitions(kernels_${name} PRIVATE ${symbols})
  endforeach()
  set_target_properties(kernels_${name} PROPERTIES SOURCES "${sources}")
endfunction()

add_instruction_set(portable)
if(INLAY_FUZZ)
  # Kernels parse nothing.
  target_compile_options(kernels_portable PRIVATE -fno-sanitize=all -Wno-pass-failed)
  target_compile_definitions(inlay_core PRIVATE ONLY_PORTABLE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  add_instruction_set(avx2 ${avx2_flags})
  # The same sources, unrolled for the newer sets, would take most of a sanitizer build's time.
  if(INLAY_SANITIZE)
    target_compile_definitions(inlay_core PRIVATE ONLY_AVX2)
  else()
    add_instruction_set(avxvnni ${avx2_flags})
    borrow_kernels(avxvnni avx2)
    if(INLAY_VNNI_AS_EVEX)
      set_property(TARGET kernels_avxvnni APPEND PROPERTY COMPILE_DEFINITIONS VNNI_AS_EVEX)
      set_property(SOURCE src/backend/cpu/instruction_sets.c PROPERTY COMPILE_DEFINITIONS VNNI_AS_EVEX)
    endif()
    add_instruction_set(avx512 ${avx512_flags})
    add_instruction_set(avx512bf16 ${avx512_flags} -mavx512bf16)
    borrow_kernels(avx512bf16 avx512 matmul/code_product quantise)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon -march=armv8.2-a+dotprod)
  add_instruction_set(i8mm -march=armv8.2-a+dotprod+i8mm)
  borrow_kernels(i8mm neon quantise)
endif()
