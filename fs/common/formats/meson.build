common_sources += files(
  'toml.c',
  'yaml.c',
)
