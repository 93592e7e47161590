# Programs see only include/, and nothing of the library but its public functions.
pkg_check_modules(APP REQUIRED IMPORTED_TARGET json-c libcurl libmicrohttpd libedit libcrypto libutf8proc)
file(GLOB hub_sources CONFIGURE_DEPENDS app/hub/*.c)
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS app/*.c)
list(REMOVE_ITEM app_sources ${hub_sources} ${PROJECT_SOURCE_DIR}/app/cli/main.c)

add_library(inlay_hub STATIC ${hub_sources})
target_include_directories(inlay_hub PUBLIC app include)
target_link_libraries(inlay_hub PUBLIC PkgConfig::APP Threads::Threads)

add_library(inlay_app STATIC ${app_sources} ${system_folder}/system.c)
target_link_libraries(inlay_app PUBLIC inlay_hub m)

add_executable(inlay app/cli/main.c)
target_link_libraries(inlay PRIVATE inlay_app inlay_static)
include(cmake/web.cmake)

file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
endforeach()
target_link_libraries(example_chat PRIVATE inlay_shared)
target_link_libraries(example_quantised_matmul PRIVATE inlay_shared m)
pkg_check_modules(RESNET REQUIRED IMPORTED_TARGET json-c libjpeg)
target_link_libraries(example_resnet PRIVATE inlay_shared PkgConfig::RESNET m)
