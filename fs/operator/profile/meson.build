operator_sources += files(
  'base-packages.c',
  'cacache.c',
  'inherit.c',
  'installed.c',
  'packages.c',
  'parse.c',
  'placeholders.c',
  'point.c',
  'profiles.c',
  'trust.c',
  'purl.c',
)
