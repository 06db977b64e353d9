add_executable(demo-workload workload.c)
target_link_libraries(demo-workload PRIVATE ${CMAKE_DL_LIBS})
