operator_sources += files(
  'base-packages.c',
  'cacache.c',
  'inherit.c',
  'packages.c',
  'parse.c',
  'point.c',
  'profiles.c',
  'trust.c',
  'purl.c',
)
