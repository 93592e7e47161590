# The engine's layers, files to runtime, and the two libraries that hold everything.
pkg_check_modules(ENGINE REQUIRED IMPORTED_TARGET json-c libpcre2-8 libutf8proc libxxhash libjpeg libpng libwebpdemux libwebp)
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/files/*.c src/text/*.c src/image/*.c src/models/*.c src/runtime/*.c)

add_library(inlay_engine OBJECT ${engine_sources})
target_link_libraries(inlay_engine PUBLIC inlay_core PkgConfig::ENGINE)

add_library(inlay_static STATIC ${kernel_objects})
add_library(inlay_shared SHARED ${kernel_objects})
foreach(library inlay_static inlay_shared)
  target_link_libraries(${library} PRIVATE inlay_core inlay_engine)
  target_include_directories(${library} PUBLIC include)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME inlay)
endforeach()
