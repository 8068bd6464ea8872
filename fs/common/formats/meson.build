common_sources += files(
  'cacache.c',
  'confined.c',
  'lockfiles.c',
  'toml.c',
  'yaml.c',
)
