common_sources += files(
  'folder.c',
  'paths.c',
  'status.c',
  'wire.c',
)
