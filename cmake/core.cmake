# The tensor library: base to backend. It needs only libc.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/base/*.c src/tensor/*.c src/quant/*.c src/graph/*.c src/backend/*.c)

add_library(inlay_core OBJECT ${core_sources})
target_include_directories(inlay_core PUBLIC src include)
target_link_libraries(inlay_core PUBLIC Threads::Threads m)
