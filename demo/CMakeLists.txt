add_executable(demo-workload workload.c)
target_link_libraries(demo-workload PRIVATE ${CMAKE_DL_LIBS})

add_library(standin-driver SHARED standin_driver.c)
set_target_properties(standin-driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY standin)
