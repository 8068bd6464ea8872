runtime_sources = files(
  'arguments.c',
  'channel.c',
  'create.c',
  'files.c',
  'folder.c',
  'main.c',
  'oci-file.c',
  'project.c',
  'provision.c',
  'spec.c',
  'supervisor.c',
  'variables.c',
)
