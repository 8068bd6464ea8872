operator_sources += files(
  'base-packages.c',
  'cacache.c',
  'inherit.c',
  'packages.c',
  'parse.c',
  'profiles.c',
  'purl.c',
)
