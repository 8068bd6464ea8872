common_sources += files(
  'bytes.c',
  'config.c',
  'digest-lanes.c',
  'digest.c',
  'error.c',
  'files.c',
  'json.c',
  'log.c',
  'memory.c',
  'pattern.c',
  'purl.c',
  'text.c',
)
