operator_sources += files(
  'base-packages.c',
  'cacache.c',
  'inherit.c',
  'packages.c',
  'parse.c',
  'pattern.c',
  'profiles.c',
  'purl.c',
)
