ecosystem_sources += files(
  'cacache.c',
  'inherit.c',
  'installed.c',
  'parse.c',
  'placeholders.c',
  'profiles.c',
  'setup.c',
  'trust.c',
)
