"""The engine as a child process, so that torch never loads in the program that draws."""
