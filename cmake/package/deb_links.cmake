# Run by CPack on the staged package: links the command, its completion and the man pages from /usr.
set(stage ${CPACK_TEMPORARY_DIRECTORY})
set(prefix ${CPACK_PACKAGING_INSTALL_PREFIX})

file(GLOB_RECURSE files RELATIVE ${stage}${prefix}
  ${stage}${prefix}/bin/* ${stage}${prefix}/share/man/* ${stage}${prefix}/share/bash-completion/*)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${stage}/usr/${folder})
  file(CREATE_LINK ${prefix}/${file} ${stage}/usr/${file} SYMBOLIC)
endforeach()
