keeper_sources += files(
  'control.c',
  'dedup.c',
  'keeper.c',
  'packs.c',
  'point.c',
  'record.c',
)
