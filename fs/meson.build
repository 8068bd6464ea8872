# Each folder lists its own sources.

common_sources = []
subdir('common/util')
subdir('common/attest')
subdir('common/store')
subdir('common/audit')

server_sources = []
subdir('server/view')
subdir('server/fuse')

keeper_sources = []
subdir('keeper')
subdir('keeper/store')

operator_sources = []
subdir('operator/bases')
subdir('operator/doctor')
subdir('operator/mount')
subdir('operator/profile')
subdir('operator/promote')
subdir('operator/remote')
subdir('operator/revoke')
subdir('operator/sandbox')
subdir('operator/stats')
subdir('operator/suggest')
subdir('operator/trace')
subdir('operator/upkeep')
subdir('operator/views')
subdir('operator/warm')

drill_sources = []
subdir('drill')

cli_sources = []
subdir('cli')

core_library = static_library('carrelfs',
  common_sources, server_sources, keeper_sources, operator_sources, drill_sources,
  include_directories: includes, dependencies: libraries)
core = declare_dependency(link_with: core_library,
  include_directories: includes, dependencies: libraries)

carrelfs = executable('carrelfs', cli_sources, dependencies: core, install: true)
