# cmake -P CMake/WriteAddresses.cmake
#
# Rewrites the addresses in CMakeLists.txt from the catalogue entry. They cannot be computed there,
# because the Extensions Index reads that file as text.
cmake_minimum_required(VERSION 3.28.0)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

file(READ "${root}/Resources/BAPMOS.json" entry)
string(JSON HOMEPAGE GET "${entry}" scm_url)
string(JSON revision GET "${entry}" scm_revision)
string(REGEX REPLACE "(\\.git|/)$" "" HOMEPAGE "${HOMEPAGE}")
set(raw_files "${HOMEPAGE}/raw/${revision}")

set(ICONURL "${raw_files}/Resources/BAPMOS.png")
file(GLOB screenshots RELATIVE "${root}" "${root}/Resources/Screenshots/*.png")
list(TRANSFORM screenshots PREPEND "${raw_files}/")
list(JOIN screenshots " " SCREENSHOTURLS)

file(READ "${root}/CMakeLists.txt" text)
foreach(name HOMEPAGE ICONURL SCREENSHOTURLS)
  string(REGEX REPLACE "(EXTENSION_${name} )\"[^\"]*\"" "\\1\"${${name}}\"" text "${text}")
endforeach()
file(WRITE "${root}/CMakeLists.txt" "${text}")
