# Programs see the public headers alone.
pkg_check_modules(APP REQUIRED IMPORTED_TARGET json-c libcurl libedit libcrypto)
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS app/*.c)

if(app_sources)
  add_executable(inlay ${app_sources})
  target_include_directories(inlay PRIVATE app)
  target_link_libraries(inlay PRIVATE inlay_static PkgConfig::APP)
endif()

file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE inlay_shared)
endforeach()
