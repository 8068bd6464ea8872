keeper_shared_sources += files(
  'dedup.c',
  'folder-locks.c',
  'point.c',
  'record.c',
)
