set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(first first.c)
target_link_libraries(first PRIVATE evloom::ev)

if(TARGET evloom::evloom AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cxx/CMakeLists.txt)
  add_subdirectory(cxx)
endif()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/foreign/CMakeLists.txt)
  add_subdirectory(foreign)
endif()
