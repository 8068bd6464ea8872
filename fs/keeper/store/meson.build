keeper_shared_sources += files(
  'blobs.c',
  'pace.c',
  'refs.c',
)
