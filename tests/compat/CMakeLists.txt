# Never built: it gives editors and clang-tidy the flags for the files that `check` compiles.
add_library(compat_sources OBJECT EXCLUDE_FROM_ALL
  abi.c trace/main.c trace/model.c trace/operations.c trace/watchers.c)
target_link_libraries(compat_sources PRIVATE evloom::ev)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR CMAKE_CROSSCOMPILING)
  return()
endif()

set(reference /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
set(environment CC=${CMAKE_C_COMPILER} REFERENCE=${reference})
if(EVLOOM_SANITIZE)
  list(APPEND environment CFLAGS=-fsanitize=${EVLOOM_SANITIZE})
endif()

function(add_comparison name first_seed seeds)
  add_test(NAME compat.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_SOURCE_DIR}/include $<TARGET_FILE_DIR:ev>)
  set_tests_properties(compat.${name} PROPERTIES
    ENVIRONMENT "${environment};FIRST_SEED=${first_seed};SEEDS=${seeds}"
    TIMEOUT 900 LABELS "${ARGN}")
  if(NOT EXISTS ${reference}/libev.so)
    set_tests_properties(compat.${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

add_comparison(few_seeds 1 20)
add_comparison(many_seeds 21 980 extra thorough)
