# Each way of getting evloom into a program, tried from a folder outside the checkout.
if(EVLOOM_SANITIZE OR NOT EVLOOM_INSTALL OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

foreach(way IN ITEMS prefix subdirectory export meson fetch-content deb)
  add_test(NAME install.${way} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${way} ${PROJECT_BINARY_DIR})
  set_tests_properties(install.${way} PROPERTIES LABELS extra TIMEOUT 900 SKIP_RETURN_CODE 77
    ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
