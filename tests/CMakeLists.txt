find_package(GTest REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit-tests ${unit_sources})
target_link_libraries(unit-tests PRIVATE cuwarden-core GTest::gmock_main)
target_compile_definitions(unit-tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures/")
# Optimising the test macros takes far longer than running them.
target_compile_options(unit-tests PRIVATE -O0)

# These find whichever libcuda.so.1 a test puts on LD_LIBRARY_PATH.
set(CMAKE_SKIP_BUILD_RPATH ON)
add_executable(client-lazy support/linked_client.c)
target_link_options(client-lazy PRIVATE LINKER:-z,lazy)
add_executable(client-now support/linked_client.c)
target_link_options(client-now PRIVATE LINKER:-z,now)
add_executable(client-no-plt support/linked_client.c)
target_compile_options(client-no-plt PRIVATE -fno-plt)
add_library(client-plugin MODULE support/linked_client.c)
add_library(client-static-tls MODULE support/linked_client.c)
target_compile_definitions(client-static-tls PRIVATE STATIC_TLS_SIZE=20000)
foreach(client lazy now no-plt plugin static-tls)
  target_link_libraries(client-${client} PRIVATE standin-driver)
endforeach()

add_library(generator MODULE support/generator.c)
target_link_libraries(generator PRIVATE standin-driver)

add_executable(waiting-client support/waiting_client.c)
target_link_libraries(waiting-client PRIVATE standin-driver)

add_executable(launcher support/launcher.c)
add_executable(launcher-static support/launcher.c)
target_link_options(launcher-static PRIVATE -static)

add_subdirectory(simulated-gpu)

add_executable(floor-bench bench/floor_bench.cpp)
target_link_libraries(floor-bench PRIVATE cuwarden-core)
add_executable(load-bench bench/load_bench.cpp)
target_link_libraries(load-bench PRIVATE cuwarden-core ${CMAKE_DL_LIBS})

# The GPU check compiles this itself. Here it gets the same warnings and linting as the rest.
add_library(gpu-check-sources OBJECT gpu/witness/witness.c)
