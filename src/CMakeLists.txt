# The sensor library runs inside workloads, with no C library and so with no sanitizer.
file(GLOB sensor_sources CONFIGURE_DEPENDS sensor/inprocess/library/*.cpp)
add_library(cuwarden-sensor MODULE ${sensor_sources})
target_include_directories(cuwarden-sensor PRIVATE .)
target_compile_options(cuwarden-sensor PRIVATE
  -O2 -fno-builtin -fno-exceptions -fno-rtti -fno-stack-protector -fvisibility=hidden
  -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
set(sensor_exports ${CMAKE_CURRENT_SOURCE_DIR}/sensor/inprocess/library/exports.map)
target_link_options(cuwarden-sensor PRIVATE
  -nostdlib -s LINKER:--no-undefined,-z,now,-z,relro,-z,noexecstack,--version-script=${sensor_exports})

if(CUWARDEN_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
endif()
# Always static, so that the linker can replace two functions that it calls (unpack/libarchive.cpp).
find_library(archive_static_LIBRARY libarchive.a REQUIRED)
set(libraries ${archive_static_LIBRARY})
foreach(name squashfs xml2 nettle acl bz2 lzma
    bpf dw elf seccomp yaml-cpp event_openssl event ssl crypto zstd lz4 iberty sqlite3 z)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  list(APPEND libraries ${${name}_LIBRARY})
endforeach()
find_package(Threads REQUIRED)

file(GLOB core_sources CONFIGURE_DEPENDS */*.cpp gpucode/mining/*.cpp
  sensor/inprocess/*.cpp sensor/ebpf/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/(cli|fleet)/[^/]+$")
add_library(cuwarden-core STATIC ${core_sources})
target_include_directories(cuwarden-core PUBLIC .)
target_link_libraries(cuwarden-core PUBLIC ${libraries} Threads::Threads)
target_compile_definitions(cuwarden-core PUBLIC _GLIBCXX_ASSERTIONS)
target_compile_options(cuwarden-core PUBLIC -fstack-protector-strong -ffunction-sections)
target_link_options(cuwarden-core PUBLIC LINKER:--gc-sections,-z,now,-z,relro
  LINKER:--wrap=ZSTD_createDStream,--wrap=xmlCleanupParser)
if(CUWARDEN_STATIC)
  find_path(xml2_HEADERS libxml/xmlversion.h PATH_SUFFIXES libxml2 REQUIRED)
  add_library(without-icu OBJECT without_icu.c)
  target_include_directories(without-icu SYSTEM PRIVATE ${xml2_HEADERS})
  target_sources(cuwarden-core INTERFACE $<TARGET_OBJECTS:without-icu>)
endif()
if(CUWARDEN_SANITIZE)
  target_compile_options(cuwarden-core PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(cuwarden-core PUBLIC -fsanitize=address,undefined)
endif()

if(CUWARDEN_TSAN)
  target_compile_options(cuwarden-core PUBLIC -fsanitize=thread -g1)
  target_link_options(cuwarden-core PUBLIC -fsanitize=thread)
endif()

set(sensor_file ${CMAKE_CURRENT_BINARY_DIR}/libcuwarden-sensor.so)
add_dependencies(cuwarden-core cuwarden-sensor)
set_source_files_properties(sensor/inprocess/library_image.cpp PROPERTIES
  COMPILE_DEFINITIONS CUWARDEN_SENSOR_FILE="${sensor_file}"
  OBJECT_DEPENDS ${sensor_file})

find_program(BPF_CLANG NAMES clang clang-19 clang-18 clang-17 clang-16 clang-15 clang-14 REQUIRED)
set(probes_file ${CMAKE_CURRENT_BINARY_DIR}/probes.o)
set(probes_source ${CMAKE_CURRENT_SOURCE_DIR}/sensor/ebpf/programs/programs.c)
add_custom_command(OUTPUT ${probes_file} DEPENDS ${probes_source} DEPFILE ${probes_file}.d
  COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Werror -MD -MF ${probes_file}.d
    -ffile-prefix-map=${CMAKE_CURRENT_SOURCE_DIR}/= -fdebug-compilation-dir=.
    -I${CMAKE_CURRENT_SOURCE_DIR} -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
    -c ${probes_source} -o ${probes_file})
set_source_files_properties(sensor/ebpf/probe_image.cpp PROPERTIES
  COMPILE_DEFINITIONS CUWARDEN_PROBES_FILE="${probes_file}"
  OBJECT_DEPENDS ${probes_file})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/without_fleet.cpp$")
add_library(cuwarden-cli OBJECT ${cli_sources})
target_link_libraries(cuwarden-cli PUBLIC cuwarden-core)
target_compile_definitions(cuwarden-cli PRIVATE CUWARDEN_VERSION="${PROJECT_VERSION}")

add_executable(cuwarden cli/without_fleet.cpp)
target_link_libraries(cuwarden PRIVATE cuwarden-cli)
set_target_properties(cuwarden PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(CUWARDEN_STATIC)
  target_sources(cuwarden PRIVATE static_link.c)
  target_link_options(cuwarden PRIVATE
    -static-pie LINKER:--wrap=dlopen,--wrap=getaddrinfo,--wrap=gethostbyname
    LINKER:--wrap=getprotobynumber,--wrap=getservbyname)
endif()

add_subdirectory(fleet)
