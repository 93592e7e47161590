# Open MPI is linked only to this module, which --distributed loads from beside the program.
pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
if(OPEN_MPI_FOUND)
  add_library(inlay_mpi MODULE src/mpi/link.c)
  target_include_directories(inlay_mpi PRIVATE src)
  target_link_libraries(inlay_mpi PRIVATE PkgConfig::OPEN_MPI)
  add_dependencies(inlay inlay_mpi)
  # The tests' drivers need it beside them too.
  add_custom_command(TARGET inlay_mpi POST_BUILD COMMAND ${CMAKE_COMMAND} -E make_directory tests
    COMMAND ${CMAKE_COMMAND} -E create_symlink ../libinlay_mpi.so tests/libinlay_mpi.so)
endif()
