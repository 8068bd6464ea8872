keeper_shared_sources += files(
  'blobs.c',
  'locks.c',
  'object.c',
  'pace.c',
  'refs.c',
  'tmpdir.c',
)
