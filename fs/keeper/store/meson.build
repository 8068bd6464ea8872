keeper_sources += files(
  'blobs.c',
  'pace.c',
  'refs.c',
)
