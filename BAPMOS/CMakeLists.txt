bapmos_add_module(BAPMOS)
