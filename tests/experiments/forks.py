"""Imports what every `tcoh run` needs once, and then forks a `python -m tcoh` for each line of its input.

A line is JSON: a folder, and the arguments. The output goes to `printed` there, and the answer is the exit
code. JAX has not started before the fork, so each command chooses its own devices.
"""

import atexit
import gc
import json
import os
import runpy
import sys

import tcoh.experiments.jobs.job  # noqa: F401

gc.freeze()
for line in sys.stdin:
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    folder, sys.argv[1:] = json.loads(line)
    os.chdir(folder)
    printed = os.open("printed", os.O_WRONLY | os.O_CREAT)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(printed, stream.fileno())
    try:
        runpy.run_module("tcoh", run_name="__main__")
        code = 0
    except SystemExit as stop:
        code = stop.code or 0
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(code)  # A library's destructor would abort on joining a thread that only the parent has.
