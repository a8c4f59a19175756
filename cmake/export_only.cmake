# A parent project can export a target that links one of ours only if ours is in an export set too.
# These rules provide one, and take no part in the parent's installation.
set(libraries ev ev_static)
foreach(library IN ITEMS evloom evloom_sim evloom_tls evloom_dns)
  if(TARGET ${library})
    list(APPEND libraries ${library})
  endif()
endforeach()

set(left_out COMPONENT evloom-exports EXCLUDE_FROM_ALL)
install(TARGETS ${libraries} EXPORT evloom-targets ${left_out})
install(EXPORT evloom-targets NAMESPACE evloom:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/evloom
  ${left_out})
