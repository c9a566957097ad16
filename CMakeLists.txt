cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(BAPMOS)

# CMake/WriteAddresses.cmake writes these three from scm_url in Resources/BAPMOS.json.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerBAPMOS")
set(EXTENSION_ICONURL "https://example.org/SlicerBAPMOS/raw/main/Resources/BAPMOS.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerBAPMOS/raw/main/Resources/Screenshots/contouring.png https://example.org/SlicerBAPMOS/raw/main/Resources/Screenshots/measured.png https://example.org/SlicerBAPMOS/raw/main/Resources/Screenshots/suggest.png https://example.org/SlicerBAPMOS/raw/main/Resources/Screenshots/training.png https://example.org/SlicerBAPMOS/raw/main/Resources/Screenshots/volume.png")

set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The BAPMOS contributors")
set(EXTENSION_DESCRIPTION "Contours the prostate, urethra, rectum and bladder on transrectal ultrasound with SAM, and trains on a site's own cases. For research use.")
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
