"""Every call on the operating system that POSIX and Windows do not share.

`posix.py` says what each name does, and `windows.py` does the same by other means. The rest of the
package makes no such call itself, which `tests/platforms/test_calls.py` checks.
"""

import sys

if sys.platform == "win32":
    from . import windows as _system
else:
    from . import posix as _system

# Files
absolute_path = _system.absolute_path
with_forward_slashes = _system.with_forward_slashes
real_path = _system.real_path
legal_name = _system.legal_name
glob_paths = _system.glob_paths
open_for_reading = _system.open_for_reading
read_at = _system.read_at
read_into = _system.read_into
write_at = _system.write_at
replace_file = _system.replace_file
remove_file = _system.remove_file
set_mode = _system.set_mode
set_group = _system.set_group
has_access_list = _system.has_access_list
try_lock = _system.try_lock
unlock = _system.unlock

# Limits
descriptor_limit = _system.descriptor_limit
physical_memory = _system.physical_memory
usable_cores = _system.usable_cores
cpu_quota = _system.cpu_quota
container_cores = _system.container_cores

# Processes
ATOMIC_PIPE_BYTES = _system.ATOMIC_PIPE_BYTES
at_fork = _system.at_fork
memory_file = _system.memory_file
map_growing = _system.map_growing
lasting_handle = _system.lasting_handle
single_use_handle = _system.single_use_handle
