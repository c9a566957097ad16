"""The Slicer side of BAPMOS. A child process imports this package, so it imports nothing."""
