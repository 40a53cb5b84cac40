# The .deb and the tarball that `./dev package` builds.
install(FILES README.md TYPE DOC)
install(DIRECTORY docs samples TYPE DOC)

set(CPACK_PACKAGE_CONTACT "The omforge authors")
set(CPACK_PACKAGE_FILE_NAME omforge-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The omforge command, and the runtime library with its headers.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
include(CPack)
