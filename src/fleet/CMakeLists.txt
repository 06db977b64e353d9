# libpq loads what its logins need, such as Kerberos, so this program is linked dynamically.
set(CMAKE_FIND_LIBRARY_SUFFIXES .so)
find_library(pq_LIBRARY pq REQUIRED)
find_path(pq_HEADERS libpq-fe.h PATH_SUFFIXES postgresql REQUIRED)

set(scripts "#pragma once\n")
foreach(name tables_1 node_functions node_alerts node_inventory node_evidence
    responder_functions access)
  file(READ sql/${name}.sql script)
  string(APPEND scripts "\nnamespace cuwarden::sql { inline constexpr char ${name}[] = R\"script(${script})script\"; }")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sql/${name}.sql)
endforeach()
file(CONFIGURE OUTPUT sql_scripts.h CONTENT "@scripts@" @ONLY)

file(GLOB fleet_sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuwarden-fleet ${fleet_sources})
target_include_directories(cuwarden-fleet SYSTEM PRIVATE ${pq_HEADERS} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cuwarden-fleet PRIVATE cuwarden-cli ${pq_LIBRARY})
set_target_properties(cuwarden-fleet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(CUWARDEN_STATIC)
  # libpq must get the system's OpenSSL, which gets its updates, and not the copy in this program.
  target_link_options(cuwarden-fleet PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()
# Whoever builds the first gets both.
add_dependencies(cuwarden cuwarden-fleet)
