"""Compiling, vector lanes, threads, random draws and progress."""
