# The Python package holds the library and the command beside its modules.
set(native_targets inlay inlay_shared)
if(TARGET inlay_mpi)
  list(APPEND native_targets inlay_mpi)
endif()
install(TARGETS ${native_targets}
  RUNTIME DESTINATION inlay COMPONENT python EXCLUDE_FROM_ALL
  LIBRARY DESTINATION inlay COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)

# The same, as links, for PYTHONPATH=build/python.
file(GLOB python_files CONFIGURE_DEPENDS python/inlay/*.py python/inlay/py.typed)
set(package ${CMAKE_BINARY_DIR}/python/inlay)
file(MAKE_DIRECTORY ${package})
foreach(file ${python_files} ${CMAKE_BINARY_DIR}/inlay ${CMAKE_BINARY_DIR}/${soname})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
