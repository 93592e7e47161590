# The engine's layers, files to runtime, and the two libraries that hold everything.
pkg_check_modules(ENGINE REQUIRED IMPORTED_TARGET json-c libpcre2-8 libutf8proc libxxhash liblz4 libjpeg libpng libwebpdemux libwebp)
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/files/*.c src/text/*.c src/image/*.c src/models/*.c src/runtime/*.c)

add_library(inlay_engine OBJECT ${engine_sources})
target_link_libraries(inlay_engine PUBLIC inlay_core PkgConfig::ENGINE)

# Tests reach inside; programs do not.
add_library(inlay_internals STATIC ${kernel_objects})
target_link_libraries(inlay_internals PRIVATE inlay_core inlay_engine)
target_include_directories(inlay_internals PUBLIC src include)

# One object whose inner names are local, so that they cannot clash with a program's.
if(APPLE) # Its linker makes hidden names local unasked.
  set(seal COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,-force_load,$<TARGET_FILE:inlay_internals> -o inlay_sealed.o)
else()
  set(seal COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:inlay_internals> -o inlay_sealed.o
           COMMAND ${CMAKE_OBJCOPY} --localize-hidden inlay_sealed.o)
endif()
add_custom_command(OUTPUT inlay_sealed.o DEPENDS inlay_internals ${seal})
add_library(inlay_static STATIC inlay_sealed.o)
add_library(inlay_shared SHARED ${kernel_objects} $<TARGET_OBJECTS:inlay_core> $<TARGET_OBJECTS:inlay_engine>)
foreach(library inlay_static inlay_shared)
  target_link_libraries(${library} PRIVATE PkgConfig::ENGINE Threads::Threads m)
  target_include_directories(${library} PUBLIC include)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME inlay LINKER_LANGUAGE C)
endforeach()
