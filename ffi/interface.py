"""What vx's tools may ask of the driver, beyond compiling and running. The rest is private."""

from vx.ffi._backend import read_facts
from vx.ffi._diagnosis import Finding, check_installation
from vx.ffi._dump import Dump, Dumped, run_with_dump
from vx.ffi._layout import user_layout_path
from vx.ffi._older_driver import find_refused
from vx.ffi._profile import CPU, Listing, LoggedJob, is_board, list_jobs
from vx.ffi._remote import link_to
from vx.ffi._service import serve
from vx.ffi._timing import MeasuredTime, time_program
from vx.ffi.layouts.generate import generate, version_of
