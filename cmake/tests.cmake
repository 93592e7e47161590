file(GLOB support_sources CONFIGURE_DEPENDS tests/support/*.c)
add_library(support_for_tests STATIC ${support_sources})
target_include_directories(support_for_tests PUBLIC src tests)

# It needs only libc, so that it can be cross-built.
file(GLOB backend_checks CONFIGURE_DEPENDS tests/backends/*.c)
add_executable(check_backends ${backend_checks} ${kernel_objects})
target_link_libraries(check_backends PRIVATE inlay_core support_for_tests)
set_target_properties(check_backends PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
add_test(NAME check_backends COMMAND check_backends)

# tests/unit/test_*.c are cmocka programs; tests/drivers/*.c expose one internal part each to the Python tests.
if(NOT INLAY_CORE_ONLY)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  file(GLOB test_programs CONFIGURE_DEPENDS tests/unit/test_*.c tests/drivers/*.c)
  foreach(source ${test_programs})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE src tests)
    target_link_libraries(${name} PRIVATE support_for_tests inlay_internals PkgConfig::ENGINE PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    if(name MATCHES "^test_")
      add_test(NAME ${name} COMMAND ${name})
    endif()
  endforeach()
  target_link_libraries(hub PRIVATE inlay_hub)

  # The tensor library alone, which tests/tensors.py loads.
  add_library(inlay_tensors MODULE src/runtime/api/results.c src/files/lz4.c ${kernel_objects})
  target_link_libraries(inlay_tensors PRIVATE inlay_core PkgConfig::ENGINE)
  set_target_properties(inlay_tensors PROPERTIES LIBRARY_OUTPUT_DIRECTORY tests)
endif()
