# The C++ API's suites as they are, on libevloom and the core as other systems build them.
if(NOT TARGET evloom::evloom OR NOT TARGET modelled_ev OR EVLOOM_SANITIZE)
  return()
endif()

set(variant ${CMAKE_CURRENT_BINARY_DIR}/variant)
add_test(NAME portable.build COMMAND ${CMAKE_CTEST_COMMAND}
  --build-and-test ${PROJECT_SOURCE_DIR} ${variant} --build-generator ${CMAKE_GENERATOR}
  --build-target evloom --build-noclean --build-options
  -DEVLOOM_CXX_PORTABLE=ON -DEVLOOM_SIM=OFF
  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0
  -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
  -DEVLOOM_WERROR=${EVLOOM_WERROR} -DBUILD_TESTING=OFF -DEVLOOM_TOOLS=OFF -DEVLOOM_EXAMPLES=OFF)
set_tests_properties(portable.build PROPERTIES LABELS extra TIMEOUT 900 FIXTURES_SETUP portable)

# Once every folder has been read, and its programs are known.
function(evloom_add_portable_tests folder variant)
  foreach(suite IN ITEMS cxx cxx_fault file net serving streams)
    if(NOT TARGET ${suite}_tests)
      continue()
    endif()
    add_test(NAME portable.${suite} COMMAND ${folder}/check
      $<TARGET_FILE_DIR:modelled_ev> ${variant}/lib $<TARGET_FILE:${suite}_tests>)
    set_tests_properties(portable.${suite} PROPERTIES
      LABELS extra TIMEOUT 300 FIXTURES_REQUIRED portable)
  endforeach()
endfunction()
cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY .. CALL
  evloom_add_portable_tests [[${CMAKE_CURRENT_SOURCE_DIR}]] [[${variant}]])")
