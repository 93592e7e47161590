# The tensor library beside oneDNN. Only `make bench-tensor` builds it.
set(INLAY_ONEDNN "$ENV{ONEDNN}" CACHE PATH "Where oneDNN is installed")
if(INLAY_ONEDNN)
  file(GLOB bench_sources CONFIGURE_DEPENDS bench/tensor/*.c)
  add_executable(bench_tensor EXCLUDE_FROM_ALL ${bench_sources} src/runtime/api/results.c ${kernel_objects})
  target_include_directories(bench_tensor SYSTEM PRIVATE ${INLAY_ONEDNN}/include)
  target_link_libraries(bench_tensor PRIVATE inlay_core PkgConfig::ENGINE
    ${INLAY_ONEDNN}/lib/libdnnl.so ${INLAY_ONEDNN}/lib/libgomp.so)
endif()
