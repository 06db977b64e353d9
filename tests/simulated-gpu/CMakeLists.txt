# The C++ library is linked in and hidden, so that a program keeps whichever one it brings.
function(add_simulation name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PRIVATE .)
  target_compile_options(${name} PRIVATE -O1 -fno-strict-aliasing -U_FORTIFY_SOURCE)
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS common/*.cpp libc/*.cpp driver/*.cpp gpu/*.cpp)
add_simulation(simulated-gpu ${sources})
target_compile_options(simulated-gpu PRIVATE -fvisibility=hidden)
target_link_options(simulated-gpu PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(simulated-gpu PRIVATE ${CMAKE_DL_LIBS} pthread)

add_simulation(simulated-nvml nvml/nvml.cpp common/cards.cpp)
set_target_properties(simulated-nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
add_dependencies(simulated-gpu simulated-nvml)
