cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(BAPMOS)

# The project has no public address yet. Its placeholder is scm_url in the catalogue entry, and
# every other address follows from that one.
file(READ Resources/BAPMOS.json catalogue_entry)
string(JSON repository GET "${catalogue_entry}" scm_url)
string(JSON revision GET "${catalogue_entry}" scm_revision)
string(JSON EXTENSION_CATEGORY GET "${catalogue_entry}" category)
set(raw_files "${repository}/raw/${revision}")

set(EXTENSION_HOMEPAGE "${repository}")
set(EXTENSION_CONTRIBUTORS "The BAPMOS contributors")
set(EXTENSION_DESCRIPTION "Contours the prostate, urethra, rectum and bladder on transrectal ultrasound with SAM, and trains on a site's own cases. For research use.")
set(EXTENSION_ICONURL "${raw_files}/Resources/BAPMOS.png")
file(GLOB screenshots RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS Resources/Screenshots/*.png)
list(TRANSFORM screenshots PREPEND "${raw_files}/")
list(JOIN screenshots " " EXTENSION_SCREENSHOTURLS)
set(EXTENSION_DEPENDS "PyTorch")
set(EXTENSION_LICENSE_FILE "${PROJECT_SOURCE_DIR}/LICENSE.txt")
set(EXTENSION_README_FILE "${PROJECT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})
include(CMake/BAPMOSModule.cmake)

add_subdirectory(BAPMOS)
add_subdirectory(BAPMOSTraining)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
