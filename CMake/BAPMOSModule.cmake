# Sets MODULE_PYTHON_SCRIPTS and MODULE_PYTHON_RESOURCES to everything in a module's folder. A file
# left off these lists would be missing once installed, so they are not kept by hand.
function(bapmos_list_module_files folder)
  if(NOT CMAKE_SCRIPT_MODE_FILE) # where CMake refuses this option
    set(watch CONFIGURE_DEPENDS)
  endif()
  file(GLOB_RECURSE scripts RELATIVE "${folder}" ${watch} "${folder}/*")
  list(FILTER scripts EXCLUDE REGEX "^CMakeLists\\.txt$|(^|/)\\.|__pycache__/|\\.egg-info/")
  set(resources ${scripts})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  set(MODULE_PYTHON_SCRIPTS ${scripts} PARENT_SCOPE)
  set(MODULE_PYTHON_RESOURCES ${resources} PARENT_SCOPE)
endfunction()

# Builds the scripted module in the current folder, and registers its self-test.
macro(bapmos_add_module name)
  set(MODULE_NAME ${name})
  bapmos_list_module_files("${CMAKE_CURRENT_SOURCE_DIR}")
  slicerMacroBuildScriptedModule(
    NAME ${MODULE_NAME}
    SCRIPTS ${MODULE_PYTHON_SCRIPTS}
    RESOURCES ${MODULE_PYTHON_RESOURCES}
    WITH_GENERIC_TESTS
    )
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
  endif()
endmacro()
